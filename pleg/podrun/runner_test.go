package podrun_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
)

func TestAChangedSpecReplacesItsContainerAlone(t *testing.T) {
	test(t, config{}, func(t *testing.T, r *rig) {
		p := pod{ID: "web", Containers: []container{{Name: "a"}, {Name: "b"}}}
		r.want(p)
		p.Containers[1].Spec.Secret = "the caller may reuse its slices"
		p.Grace, p.Generation = time.Minute, 2
		r.want(p)
		assert.Equal(t, []string{"Start web/a", "Start web/b", "Stop web/b", "Start web/b"}, r.calls(podruntest.OpStart, podruntest.OpStop))
		assert.Equal(t, p, r.lastReport().Pod)
	})
}

func TestARunnerIsHealthyOnlyOnceItHasListedTheRuntime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, config{}, podruntest.RuntimeConfig[spec]{})
		r.start(func() { require.ErrorContains(t, r.Healthy(), "has not been listed yet") })
		require.NoError(t, r.Healthy())
	})
}

func TestAPodThatIsDeletedAndMadeAgainStartsAnew(t *testing.T) {
	test(t, config{}, func(t *testing.T, r *rig) {
		p := edited(server("web"), func(p *pod) { p.Containers[0].Spec.Stubborn = true })
		r.want(p)
		first := r.status("web")
		r.Delete("web")
		require.NoError(t, r.Update(p))
		second, err := r.Wait(t.Context(), "web", podrun.Status.Ready)
		require.NoError(t, err)
		assert.Equal(t, 30*time.Second, second.StartTime.Sub(first.StartTime).Round(time.Second))
		assert.Zero(t, second.Container("main").Restarts)

		r.Delete("web")
		_, err = r.Wait(t.Context(), "web", func(podrun.Status) bool { return false })
		assert.ErrorIs(t, err, podrun.ErrGone)
	})
}

func TestACallThatHangsTimesOutAndIsTriedAgain(t *testing.T) {
	ops := []podruntest.Op{
		podruntest.OpInspect, podruntest.OpStartSandbox, podruntest.OpPull, podruntest.OpCreate, podruntest.OpStart,
		podruntest.OpStop, podruntest.OpStopSandbox, podruntest.OpRemoveSandbox,
	}
	for _, op := range ops {
		t.Run(string(op), func(t *testing.T) {
			test(t, config{LongCallTimeout: 3 * time.Minute}, func(t *testing.T, r *rig) {
				defer r.runtime.Hang(match{Op: op})()
				r.want(server("web"))
				if len(r.runtime.Running("web")) > 0 {
					r.want()
				}
				r.pass(8 * time.Minute)
				assert.Greater(t, r.runtime.Count(op), 1)
			})
		})
	}
}

func TestADeletionCancelsAPullAndAPostStartHook(t *testing.T) {
	test(t, config{}, func(t *testing.T, r *rig) {
		defer r.runtime.Hang(match{Op: podruntest.OpPull, Pod: "pulling"})()
		hook := run("forever")
		r.want(server("pulling"), edited(server("hooked"), func(p *pod) { p.Containers[0].PostStart = &hook }))
		r.want()
		assert.Empty(t, r.runtime.Pods())
		assert.Zero(t, r.records())
	})
}

func TestAShorterGraceCutsAPreStopHookAndThenAStop(t *testing.T) {
	test(t, config{}, func(t *testing.T, r *rig) {
		hook := run("forever")
		r.want(pod{ID: "web", Grace: time.Hour, Containers: []container{{Name: "hooked", PreStop: &hook}, {Name: "stubborn", Spec: spec{Stubborn: true}}}})
		r.Delete("web")
		r.pass(time.Minute)
		r.DeleteWithin("web", 10*time.Second)
		r.pass(9 * time.Second)
		assert.Len(t, r.runtime.Running("web"), 2)
		r.pass(2 * time.Second)
		assert.Empty(t, r.runtime.Pods())
	})
}

func TestAnOutageOfTheRuntimeDoesNotUseUpTheGrace(t *testing.T) {
	test(t, config{}, func(t *testing.T, r *rig) {
		r.want(server("web"))
		for _, op := range []podruntest.Op{podruntest.OpInspect, podruntest.OpList, podruntest.OpStop} {
			r.runtime.Fail(match{Op: op}, errDown)
		}
		r.pass(time.Second)
		r.Delete("web")
		r.pass(2 * time.Minute)
		for _, op := range []podruntest.Op{podruntest.OpInspect, podruntest.OpList, podruntest.OpStop} {
			r.runtime.Fail(match{Op: op}, nil)
		}
		r.pass(time.Minute)
		stops := r.runtime.Calls(podruntest.OpStop)
		assert.Equal(t, 30*time.Second, stops[len(stops)-1].Grace)
	})
}

func TestOnlyAProbeThatRanCanFail(t *testing.T) {
	test(t, config{}, func(t *testing.T, r *rig) {
		r.want(edited(server("web"), func(p *pod) { p.Containers[0].Liveness = &podrun.Probe{Handler: run("alive")} }))
		release := r.runtime.Hang(match{Op: podruntest.OpExec})
		r.pass(30 * time.Minute)
		release()
		r.pass(time.Minute)
		assert.Equal(t, 1, r.starts())

		r.runtime.SetCommand("web", "main", "alive", podruntest.Command{RunFor: time.Minute})
		r.pass(time.Minute)
		assert.Equal(t, 2, r.starts())
	})
}

func TestARemovalThatFailsHoldsUpNoSuccessorAndIsNotForgotten(t *testing.T) {
	named := func(id pleg.PodID) pod { return edited(server(id), func(p *pod) { p.Name = "web" }) }
	test(t, config{}, func(t *testing.T, r *rig) {
		r.want(named("old"))
		r.runtime.Fail(match{Op: podruntest.OpRemoveSandbox}, errDown)
		r.want(named("new"))
		r.pass(5 * time.Second)
		assert.True(t, r.status("new").Ready())
		r.pass(time.Minute)
		r.runtime.Fail(match{Op: podruntest.OpRemoveSandbox}, nil)
		r.pass(time.Minute)
		assert.Equal(t, []pleg.PodID{"new"}, r.runtime.Pods())
		assert.Equal(t, 1, r.records())
	})
}

func TestOneRefusalNamesEveryFault(t *testing.T) {
	test(t, config{}, func(t *testing.T, r *rig) {
		r.want(server("web"))
		err := r.Replace(server("other"), pod{ID: "web", Policy: "never", Grace: 30, Containers: []container{
			{Name: "a", Liveness: &podrun.Probe{Handler: podrun.Handler{HTTP: "secret"}, SuccessThreshold: 2}},
			{Name: "a", Role: podplan.RoleInit, PreStop: &podrun.Handler{GRPC: ":1"}},
		}})
		for _, field := range []string{"Policy", "Grace", "[0].Liveness.HTTP", "[0].Liveness.SuccessThreshold", "[1].Name", "[1].PreStop is not", "GRPCChecker"} {
			assert.ErrorContains(t, err, field)
		}
		assert.NotContains(t, err.Error(), "secret")
		r.pass(time.Minute)
		assert.True(t, r.status("web").Ready())
		assert.True(t, r.status("other").Ready())

		huge := edited(server("huge"), func(p *pod) { p.Containers[0].Spec.Secret = strings.Repeat("x", 5<<20) })
		assert.ErrorContains(t, r.Update(huge), "the limit is")
	})
}

func TestASpecThatJSONWouldCutShortIsRefused(t *testing.T) {
	type hidden struct{ Nested []struct{ command string } }
	_, err := podrun.New(podruntest.NewRuntime(podruntest.RuntimeConfig[hidden]{}), new(podrun.MemoryStore), podrun.Config[hidden]{})
	assert.ErrorContains(t, err, "the field command")
}

func TestAnIdlePodHoldsNoGoroutine(t *testing.T) {
	test(t, config{}, func(t *testing.T, r *rig) {
		before := runtime.NumGoroutine()
		for i := range 200 {
			p := server(pleg.PodID(rune('A' + i)))
			p.Containers[0].Readiness = &podrun.Probe{Handler: run("true")}
			require.NoError(t, r.Update(p))
		}
		r.pass(15 * time.Second)
		require.True(t, r.status("A").Ready())
		assert.InDelta(t, before, runtime.NumGoroutine(), 20)
	})
}

// tableRuntime's containers run until they are stopped, on the host's network.
type tableRuntime struct{ podrun.Table }

func (r *tableRuntime) StartContainer(_ context.Context, c podrun.Instance[spec]) (string, error) {
	r.Set(c.Pod.ID, pleg.ContainerStatus{ID: c.Name, Name: c.Name, State: pleg.StateRunning, StartedAt: time.Now()})
	return c.Name, nil
}

func (r *tableRuntime) Stop(_ context.Context, id string, _ time.Duration) error {
	r.Set("web", pleg.ContainerStatus{ID: id, Name: id, State: pleg.StateExited})
	return nil
}

func (r *tableRuntime) Remove(_ context.Context, id string) error {
	r.Delete(id)
	return nil
}

// dyingRuntime keeps the store as it is during a pull and during a start, as a crash then would.
type dyingRuntime struct {
	tableRuntime
	store, inPull, inStart podrun.MemoryStore
}

func (r *dyingRuntime) copyStore(ctx context.Context, to podrun.Store) {
	records, _ := r.store.Load(ctx)
	for key, record := range records {
		_ = to.Save(ctx, key, record) // memory does not fail
	}
}

func (r *dyingRuntime) StartContainer(ctx context.Context, c podrun.Instance[spec]) (string, error) {
	r.copyStore(ctx, &r.inStart)
	return r.tableRuntime.StartContainer(ctx, c)
}

type dyingPuller struct{ *dyingRuntime }

func (r dyingPuller) Pull(ctx context.Context, _ podrun.Instance[spec]) error {
	r.copyStore(ctx, &r.inPull)
	return nil
}

func TestOnAForgetfulRuntimeAJobRunsAgainOnlyIfItCannotHaveStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		agent := func(runtime podrun.Runtime[spec], store podrun.Store) podrun.Status {
			pods, err := podrun.New(runtime, store, config{})
			require.NoError(t, err)
			require.NoError(t, pods.Replace(job("web")))
			go func() { assert.NoError(t, pods.Run(t.Context())) }()
			time.Sleep(time.Minute)
			status, _ := pods.Status("web")
			return status
		}
		plain, puller := new(dyingRuntime), dyingPuller{new(dyingRuntime)}
		require.True(t, agent(plain, &plain.store).Ready())
		require.True(t, agent(puller, &puller.store).Ready())
		for _, status := range []podrun.Status{
			agent(new(tableRuntime), &plain.inStart),
			agent(dyingPuller{new(dyingRuntime)}, &puller.inStart),
		} {
			assert.Equal(t, podplan.Failed, status.Phase)
			assert.Equal(t, "ContainerStatusUnknown", status.Container("main").Current.Reason)
		}
		assert.True(t, agent(dyingPuller{new(dyingRuntime)}, &puller.inPull).Ready())
	})
}

func TestProbesAndHooksWithNoHostGoToThePod(t *testing.T) {
	var drained atomic.Bool
	app := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		drained.Store(req.URL.RequestURI() == "/drain?now" && req.Header.Get("Token") == "t")
	}))
	defer app.Close()
	port := strings.TrimPrefix(app.URL, "http://127.0.0.1")

	pods, err := podrun.New(new(tableRuntime), new(podrun.MemoryStore), config{})
	require.NoError(t, err)
	require.NoError(t, pods.Update(pod{ID: "web", Containers: []container{{
		Name:      "main",
		Readiness: &podrun.Probe{Handler: podrun.Handler{TCP: port}, Period: 10 * time.Millisecond},
		PreStop:   &podrun.Handler{HTTP: "http://" + port + "/drain?now", Header: map[string][]string{"token": {"t"}}},
	}}}))
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		defer stop()
		_, err := pods.Wait(ctx, "web", podrun.Status.Ready)
		assert.NoError(t, err)
	}()
	require.NoError(t, pods.Run(ctx))
	assert.True(t, drained.Load())
}

func TestAWaitEndsWhenThePodCanNoLongerSatisfyIt(t *testing.T) {
	test(t, config{}, func(t *testing.T, r *rig) {
		r.want(job("job"))
		r.pass(2 * time.Minute)
		_, err := r.Wait(t.Context(), "job", podrun.Status.Ready)
		assert.EqualError(t, err, `podrun: pod "job" has Succeeded, and will not change`)
	})
}

func TestAProgramsOwnKeysInTheStoreAreLeftAlone(t *testing.T) {
	test(t, config{}, func(t *testing.T, r *rig) {
		require.NoError(t, r.store.Save(t.Context(), "pod-web-count", []byte(`{"format":2}`)))
		r.restart()
		r.want()
		assert.Equal(t, 1, r.records())
	})
}
