package probe_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/logtest"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/probe"
)

var errDown = errors.New("down")

// target is a container's side of one probe.
type target struct {
	calls atomic.Int64
	mu    sync.Mutex // guards err
	err   error
}

func (t *target) answer(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.err = err
}

func (t *target) check(context.Context) error {
	t.calls.Add(1)
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.err
}

// rig is a running Prober with one pod.
type rig struct {
	*probe.Prober
	t       *testing.T
	changes atomic.Int64
}

func simulate(t *testing.T, cfg probe.Config, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t}
		var err error
		r.Prober, err = probe.New(func(pleg.PodID) { r.changes.Add(1) }, cfg)
		require.NoError(t, err)
		go func() { assert.NoError(t, r.Run(t.Context())) }()
		test(t, r)
	})
}

func running(id string) pleg.ContainerStatus {
	return pleg.ContainerStatus{ID: id, Name: id, State: pleg.StateRunning, StartedAt: time.Now()}
}

func (r *rig) sync(probes probe.Container, containers ...pleg.ContainerStatus) {
	r.t.Helper()
	status := pleg.PodStatus{ID: "pod", Containers: containers}
	require.NoError(r.t, r.Sync(status, func(pleg.ContainerStatus) probe.Container { return probes }))
	synctest.Wait()
}

// after lets virtual time pass, and returns the result of instance "a".
func (r *rig) after(d time.Duration) probe.Result {
	time.Sleep(d)
	synctest.Wait()
	return r.Result("pod", "a")
}

func TestWithNoProbesARunningContainerIsReady(t *testing.T) {
	simulate(t, probe.Config{}, func(t *testing.T, r *rig) {
		require.Zero(t, r.after(0))
		a := running("a")
		r.sync(probe.Container{}, a)
		require.Equal(t, probe.Result{Started: true, Ready: true}, r.after(0))
		a.State = pleg.StateExited
		r.sync(probe.Container{}, a)
		require.Zero(t, r.after(0))
	})
}

func TestLivenessAndReadinessWaitForStartup(t *testing.T) {
	simulate(t, probe.Config{}, func(t *testing.T, r *rig) {
		startup := &target{err: errDown}
		var liveness, readiness target
		r.sync(probe.Container{
			Startup:   probe.Probe{Check: startup.check, FailureThreshold: 30},
			Liveness:  probe.Probe{Check: liveness.check, InitialDelay: 75 * time.Second},
			Readiness: probe.Probe{Check: readiness.check},
		}, running("a"))
		require.Zero(t, r.after(time.Minute))
		require.Zero(t, readiness.calls.Load())

		startup.answer(nil)
		require.Equal(t, probe.Result{Started: true, Ready: true}, r.after(10*time.Second))
		require.Zero(t, liveness.calls.Load())
		r.after(5 * time.Second)
		require.EqualValues(t, 1, liveness.calls.Load(), "the delay counts from the container's start")
		r.after(time.Hour)
		require.EqualValues(t, 8, startup.calls.Load())
		require.EqualValues(t, 2, r.changes.Load())
	})
}

func TestReadinessNeedsAnswersInARow(t *testing.T) {
	simulate(t, probe.Config{}, func(t *testing.T, r *rig) {
		var readiness target
		r.sync(probe.Container{Readiness: probe.Probe{Check: readiness.check, SuccessThreshold: 2}}, running("a"))
		require.False(t, r.after(0).Ready)
		const answers, want = "-++--+---+-++", "..RRRRRR....R"
		for i, answer := range answers {
			readiness.answer(map[rune]error{'-': errDown}[answer])
			require.Equal(t, want[i] == 'R', r.after(10*time.Second).Ready, "after %s", answers[:i+1])
		}
		require.EqualValues(t, 3, r.changes.Load())
	})
}

func TestAFailureBelongsToOneInstance(t *testing.T) {
	for _, kind := range []probe.Kind{probe.Startup, probe.Liveness} {
		simulate(t, probe.Config{}, func(t *testing.T, r *rig) {
			broken := &target{err: errDown}
			probes := probe.Container{Startup: probe.Probe{Check: broken.check}}
			if kind == probe.Liveness {
				probes = probe.Container{Liveness: probes.Startup}
			}
			a := running("a")
			r.sync(probes, a)
			require.Empty(t, r.after(30*time.Second-1).Failed)
			require.Equal(t, kind, r.after(1).Failed)
			r.after(time.Hour)
			require.EqualValues(t, 4, broken.calls.Load())

			a.State = pleg.StateExited
			r.sync(probes, a, running("b"))
			require.Equal(t, probe.Result{Failed: kind, Message: "down"}, r.after(0))
			require.Empty(t, r.Result("pod", "b").Failed)
			require.EqualValues(t, 5, broken.calls.Load())
			r.sync(probes)
			require.Zero(t, r.after(0))
			require.Empty(t, r.Snapshot().Probes)
		})
	}
}

func TestACheckThatCannotRunIsTriedThreeTimesAndIgnored(t *testing.T) {
	for name, end := range map[string]func() error{
		"error": func() error { return fmt.Errorf("exec: %w", probe.ErrNotRun) },
		"panic": func() error { panic("broken") },
	} {
		hooks := probe.Hooks{OnCheck: func(_ probe.Kind, _ time.Duration, err error) {
			assert.ErrorIs(t, err, probe.ErrNotRun, name)
			panic("a hook only watches")
		}}
		simulate(t, probe.Config{Hooks: hooks}, func(t *testing.T, r *rig) {
			var calls atomic.Int64
			check := func(context.Context) error { calls.Add(1); return end() }
			r.sync(probe.Container{Liveness: probe.Probe{Check: check}}, running("a"))
			require.Equal(t, probe.Result{Started: true, Ready: true}, r.after(time.Minute), name)
			require.EqualValues(t, 3*7, calls.Load(), name)
		})
	}
}

func TestAHungCheckFailsAndHoldsUpNoOther(t *testing.T) {
	simulate(t, probe.Config{}, func(t *testing.T, r *rig) {
		release := make(chan struct{})
		defer close(release)
		var calls atomic.Int64
		deaf := func(context.Context) error { calls.Add(1); <-release; return nil }
		var readiness target
		r.sync(probe.Container{
			Liveness:  probe.Probe{Check: deaf},
			Readiness: probe.Probe{Check: readiness.check, Period: time.Second},
		}, running("a"))
		require.True(t, r.Snapshot().Probes[0].Checking)

		result := r.after(31 * time.Second)
		require.Equal(t, probe.Liveness, result.Failed)
		require.Contains(t, result.Message, "no answer within 1s")
		require.EqualValues(t, 1, calls.Load())
		require.EqualValues(t, 32, readiness.calls.Load())
	})
}

func TestOnlyReadinessGoesOnDuringTermination(t *testing.T) {
	simulate(t, probe.Config{}, func(t *testing.T, r *rig) {
		var both target
		p := probe.Probe{Check: both.check}
		r.sync(probe.Container{Liveness: p, Readiness: p}, running("a"))
		r.Terminate("pod")
		both.answer(errDown)
		require.Equal(t, probe.Result{Started: true, Message: "down"}, r.after(time.Minute))
		require.Equal(t, []probe.CheckSnapshot{{
			Pod: "pod", Container: "a", ContainerID: "a", Kind: probe.Readiness,
			Due: time.Now().Add(10 * time.Second), Failures: 6, Error: "down",
		}}, r.Snapshot().Probes)

		require.Equal(t, 1, r.Snapshot().Records)
		r.Remove("pod")
		require.Zero(t, r.Snapshot())
		require.Zero(t, r.after(time.Hour))
		require.EqualValues(t, 2+6, both.calls.Load())
	})
}

func TestAContainerThatWasReadyStaysSoUntilAProbeSaysOtherwise(t *testing.T) {
	simulate(t, probe.Config{}, func(t *testing.T, r *rig) {
		startup, readiness := &target{err: errDown}, &target{err: errDown}
		was := probe.Result{Started: true, Ready: true}
		old := running("a")
		old.StartedAt = old.StartedAt.Add(-time.Hour)
		r.sync(probe.Container{Startup: probe.Probe{Check: startup.check}, Readiness: probe.Probe{Check: readiness.check}, Previous: was}, old)
		require.Equal(t, was, r.after(19*time.Second))
		require.False(t, r.after(11*time.Second).Ready)
		require.Zero(t, startup.calls.Load())
	})
}

func TestTerminateHoldsForAPodThatIsSyncedLater(t *testing.T) {
	simulate(t, probe.Config{}, func(t *testing.T, r *rig) {
		liveness := &target{err: errDown}
		r.Terminate("pod")
		r.sync(probe.Container{Liveness: probe.Probe{Check: liveness.check}}, running("a"))
		require.Empty(t, r.after(time.Minute).Failed)
		require.Zero(t, liveness.calls.Load())
	})
}

func TestAContainerThatHadStartedIsReadyWithNoReadinessProbe(t *testing.T) {
	simulate(t, probe.Config{}, func(t *testing.T, r *rig) {
		r.sync(probe.Container{Startup: probe.Probe{Check: new(target).check}, Previous: probe.Result{Started: true}}, running("a"))
		require.Equal(t, probe.Result{Started: true, Ready: true}, r.after(time.Minute))
	})
}

func TestAnUnknownStateChangesNoResult(t *testing.T) {
	simulate(t, probe.Config{}, func(t *testing.T, r *rig) {
		a := running("a")
		r.sync(probe.Container{}, a)
		a.State = pleg.StateUnknown
		r.sync(probe.Container{}, a)
		require.True(t, r.after(0).Ready)
	})
}

func TestAStartInTheFutureDelaysNoCheck(t *testing.T) {
	simulate(t, probe.Config{}, func(t *testing.T, r *rig) {
		a := running("a")
		a.StartedAt = a.StartedAt.Add(time.Hour)
		r.sync(probe.Container{Readiness: probe.Probe{Check: new(target).check, InitialDelay: time.Second}}, a)
		require.False(t, r.after(0).Ready)
		require.True(t, r.after(time.Second).Ready)
	})
}

func TestInvalidProbesAreNamed(t *testing.T) {
	simulate(t, probe.Config{}, func(t *testing.T, r *rig) {
		status := pleg.PodStatus{ID: "pod", Containers: []pleg.ContainerStatus{running("a")}}
		err := r.Sync(status, func(pleg.ContainerStatus) probe.Container {
			return probe.Container{Liveness: probe.Probe{SuccessThreshold: 2}, Readiness: probe.Probe{Period: -1}}
		})
		require.ErrorContains(t, err, "container a: Container.Liveness.SuccessThreshold")
		require.ErrorContains(t, err, "Container.Readiness.Period")
		require.Zero(t, r.after(0))
	})
}

func TestRunStartsEarlierProbesAndWaitsForItsChecks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		prober, err := probe.New(func(pleg.PodID) { t.Error("a cancelled check was recorded") }, probe.Config{})
		require.NoError(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		var returned atomic.Bool
		slow := func(ctx context.Context) error {
			cancel()
			<-ctx.Done()
			time.Sleep(time.Minute)
			returned.Store(true)
			return nil
		}
		r := &rig{Prober: prober, t: t}
		r.sync(probe.Container{Readiness: probe.Probe{Check: slow}}, running("a"))
		require.NoError(t, ctx.Err(), "nothing is checked before Run")
		require.NoError(t, prober.Run(ctx))
		require.True(t, returned.Load())
		require.Error(t, prober.Run(ctx))
	})
}

// armings is a clock that notes how far off each timer is.
type armings struct {
	clock.Clock
	delays []time.Duration
}

func (a *armings) AfterFunc(d time.Duration, f func()) *clock.Timer {
	a.delays = append(a.delays, d)
	return a.Clock.AfterFunc(d, f)
}

func TestProbesStartInAFixedOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		timers := &armings{Clock: clock.New()}
		prober, err := probe.New(func(pleg.PodID) {}, probe.Config{Clock: timers})
		require.NoError(t, err)
		var want []time.Duration
		next := func() probe.Probe {
			want = append(want, time.Duration(len(want)+1)*time.Hour)
			return probe.Probe{Check: new(target).check, InitialDelay: want[len(want)-1]}
		}
		for i := range 10 {
			status := pleg.PodStatus{ID: pleg.PodID(fmt.Sprint(i)), Containers: []pleg.ContainerStatus{running("a"), running("b")}}
			require.NoError(t, prober.Sync(status, func(pleg.ContainerStatus) probe.Container {
				return probe.Container{Liveness: next(), Readiness: next()}
			}))
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.NoError(t, prober.Run(ctx))
		require.Equal(t, want, timers.delays)
	})
}

// BenchmarkTenThousandProbes reports the cost of one check among 10,000 probes,
// and what they hold between checks.
func BenchmarkTenThousandProbes(b *testing.B) {
	const probes = 10_000
	var checks sync.WaitGroup
	var goroutines, bytes float64
	check := probe.Probe{Period: time.Hour, Timeout: time.Minute, Check: func(context.Context) error { return nil }}
	for b.Loop() {
		prober, err := probe.New(func(pleg.PodID) { checks.Done() }, probe.Config{})
		require.NoError(b, err)
		ctx, cancel := context.WithCancel(b.Context())
		var run sync.WaitGroup
		run.Go(func() { assert.NoError(b, prober.Run(ctx)) })

		b.StopTimer()
		goroutinesBefore, bytesBefore := held()
		b.StartTimer()
		checks.Add(probes)
		for i := range probes {
			status := pleg.PodStatus{ID: pleg.PodID(fmt.Sprint(i)), Containers: []pleg.ContainerStatus{running("a")}}
			require.NoError(b, prober.Sync(status, func(pleg.ContainerStatus) probe.Container { return probe.Container{Readiness: check} }))
		}
		checks.Wait()
		b.StopTimer()
		goroutines, bytes = held()
		goroutines -= goroutinesBefore
		bytes -= bytesBefore
		cancel()
		run.Wait()
		b.StartTimer()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*probes), "ns/probe")
	b.ReportMetric(bytes/probes, "B/probe")
	b.ReportMetric(goroutines, "idle-goroutines")
}

func held() (goroutines, bytes float64) {
	runtime.GC()
	runtime.GC() // a stopped timer's memory takes two collections
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(runtime.NumGoroutine()), float64(stats.HeapAlloc)
}

func TestASlowRuntimeIsNoFailedProbe(t *testing.T) {
	alive := probe.Result{Started: true, Ready: true}
	for name, c := range map[string]struct {
		exec func(context.Context, time.Duration) error
		want probe.Result
	}{
		"slow": {func(ctx context.Context, _ time.Duration) error {
			select {
			case <-time.After(time.Minute):
			case <-ctx.Done():
			}
			return ctx.Err()
		}, alive},
		"hung": {func(ctx context.Context, _ time.Duration) error { <-ctx.Done(); return ctx.Err() }, alive},
		"the command runs out of time": {func(_ context.Context, timeout time.Duration) error {
			return fmt.Errorf("after %v: %w", timeout, context.DeadlineExceeded)
		}, probe.Result{Started: true, Ready: true, Failed: probe.Liveness, Message: "after 1s: context deadline exceeded"}},
	} {
		simulate(t, probe.Config{}, func(t *testing.T, r *rig) {
			r.sync(probe.Container{Liveness: probe.Probe{Exec: c.exec}}, running("a"))
			require.Equal(t, c.want, r.after(time.Hour), name)
		})
	}
}

func TestACheckThatNeverReturnsIsLogged(t *testing.T) {
	logger, log := logtest.New()
	simulate(t, probe.Config{Logger: logger}, func(t *testing.T, r *rig) {
		release := make(chan struct{})
		defer close(release)
		r.sync(probe.Container{Readiness: probe.Probe{Check: func(context.Context) error { <-release; return nil }}}, running("a"))
		r.after(10 * time.Minute)
		require.Equal(t, []string{`level=WARN msg="a call is overdue" call="readiness probe" pod=pod container=a for=6s`}, log.Lines(""))
		require.Equal(t, 10*time.Minute, r.OldestCall())
	})
}

func TestALongErrorIsCut(t *testing.T) {
	simulate(t, probe.Config{}, func(t *testing.T, r *rig) {
		check := func(context.Context) error { return errors.New(strings.Repeat("x", 1<<20)) }
		r.sync(probe.Container{Readiness: probe.Probe{Check: check}}, running("a"))
		require.Equal(t, strings.Repeat("x", 1<<10)+"...", r.after(time.Minute).Message)
	})
}
