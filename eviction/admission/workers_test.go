package admission_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/eviction/evictiontest"
	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

type (
	call   = lifecycle.Call[string, eviction.Pod]
	config = admission.Config[string, eviction.Pod]
)

var _ lifecycle.Updater[string, eviction.Pod] = (*admission.Workers[string, eviction.Pod])(nil)

const mebibyte = 1 << 20

// agent runs pods on a node with 100 bytes to request. They take their whole grace period to stop.
type agent struct {
	*admission.Workers[string, eviction.Pod]
	node *evictiontest.Node

	mu           sync.Mutex
	syncs        map[string]call // the last of each pod
	ends         map[string]call
	cleanupError error
	cleanupTakes time.Duration
	stopError    error // until the deadline
	starts       map[string][]time.Time
}

func newAgent(t *testing.T, cfg config) *agent {
	a := &agent{node: new(evictiontest.Node), syncs: map[string]call{}, ends: map[string]call{}, starts: map[string][]time.Time{}}
	a.node.SetCapacity(eviction.MemoryAvailable, 1000*mebibyte)
	cfg.Allocatable = eviction.Resources{eviction.Memory: 100}
	cfg.Lifecycle.ExclusiveName = func(_ string, p eviction.Pod) string { return p.Name }
	var err error
	a.Workers, err = admission.New(a, func(_ string, p eviction.Pod) eviction.Pod { return p }, a.node, cfg)
	require.NoError(t, err)
	return a
}

func (a *agent) start(t *testing.T) *agent {
	done := make(chan error)
	go func() { done <- a.Run(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-done) })
	synctest.Wait()
	return a
}

func (a *agent) Sync(_ context.Context, c call) (lifecycle.Result, error) {
	if !c.Synced {
		a.node.SetPod(eviction.Pod{ID: c.Key}, eviction.Usage{})
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.syncs[c.Key] = c
	if !c.Synced {
		a.starts[c.Key] = append(a.starts[c.Key], time.Now())
	}
	return lifecycle.Result{}, nil
}

func (a *agent) Terminating(ctx context.Context, c call) error {
	if a.stopError != nil && time.Now().Before(c.Deadline) {
		return a.stopError
	}
	if alarm.Sleep(ctx, clock.New(), c.Deadline) == nil {
		a.node.RemovePod(c.Key)
	}
	return nil
}

func (a *agent) Terminated(ctx context.Context, c call) error {
	_ = alarm.Sleep(ctx, clock.New(), time.Now().Add(a.cleanupTakes))
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ends[c.Key] = c
	return a.cleanupError
}

func (a *agent) want(pods ...eviction.Pod) {
	a.Replace(func(yield func(string, eviction.Pod) bool) {
		for _, p := range pods {
			yield(p.ID, p)
		}
	})
	synctest.Wait()
}

func (a *agent) last(calls map[string]call, id string) call {
	synctest.Wait()
	a.mu.Lock()
	defer a.mu.Unlock()
	return calls[id]
}

func pod(id string, memory int64, priority int32) eviction.Pod {
	return eviction.Pod{ID: id, Priority: priority, Requests: eviction.Resources{eviction.Memory: memory}, GracePeriod: -1}
}

func static(id string, memory int64) eviction.Pod {
	p := pod(id, memory, 0)
	p.Source = eviction.SourceStatic
	return p
}

func TestAPodWithNoGracePeriodGetsThirtySeconds(t *testing.T) {
	for _, successors := range [][]eviction.Pod{nil, {{ID: "web", Requests: eviction.Resources{eviction.Memory: 100}}, static("etcd", 1)}} {
		synctest.Test(t, func(t *testing.T) {
			a := newAgent(t, config{}).start(t)
			a.want(eviction.Pod{ID: "web", Requests: eviction.Resources{eviction.Memory: 100}})
			a.want(successors...) // this deletes or preempts it
			time.Sleep(29 * time.Second)
			require.Equal(t, []string{"web"}, a.node.Running())
			time.Sleep(2 * time.Second)
			require.NotContains(t, a.node.Running(), "web")
		})
	}
}

func TestPodsThatComeTogetherGoByPriority(t *testing.T) {
	pods := []eviction.Pod{static("static", 25), pod("critical", 25, eviction.SystemClusterCritical)}
	for i := range int32(50) {
		pods = append(pods, pod(fmt.Sprint("p", i), 25, i-10))
	}
	for _, beforeRun := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			rand.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
			a := newAgent(t, config{})
			if beforeRun {
				for _, p := range pods {
					a.Update(p.ID, p)
				}
				a.start(t)
			} else {
				a.start(t).want(pods...)
			}
			require.Equal(t, []string{"critical", "p48", "p49", "static"}, slices.Sorted(maps.Keys(a.syncs)))

			refused := a.last(a.ends, "p47")
			var rejection *eviction.RejectionError
			require.ErrorAs(t, refused.Cause, &rejection)
			assert.Equal(t, "OutOfmemory", rejection.Reason)
			assert.False(t, refused.Synced)
		})
	}
}

func TestAPodThatWaitsForItsNameHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, next := static("old", 10), static("next", 10)
		old.Name, next.Name = "etcd", "etcd"
		old.GracePeriod = time.Minute
		a := newAgent(t, config{}).start(t)
		a.want(old)
		a.want(next, pod("web", 10, 0))
		require.Equal(t, []string{"old", "web"}, a.node.Running())
		time.Sleep(time.Minute + 1)
		require.Equal(t, []string{"next", "web"}, a.node.Running())
	})
}

func TestOnlyOrdinaryPodsWaitForTheFirstObservation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAgent(t, config{})
		release := a.node.Hang(evictiontest.OpObserve(eviction.Memory))
		a.start(t).want(pod("web", 10, 0))
		a.want(pod("web", 10, 0), static("etcd", 10))
		require.Equal(t, []string{"etcd"}, a.node.Running())
		release()
		synctest.Wait()
		require.Equal(t, []string{"etcd", "web"}, a.node.Running())
	})
}

func TestARefusalIsRetriedAndABrokenHookChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reasons := make(chan string, 10)
		a := newAgent(t, config{Hooks: admission.Hooks[string, eviction.Pod]{
			OnRejection: func(key string, _ eviction.Pod, r eviction.RejectionError) {
				reasons <- key + " " + r.Reason
				panic("broken")
			},
		}}).start(t)
		a.want(static("a", 60), static("b", 60))
		require.Equal(t, "b OutOfmemory", <-reasons)
		a.want(static("b", 60))
		time.Sleep(time.Second)
		require.False(t, a.last(a.syncs, "b").Synced, "this is the handler's first Sync")
		require.Equal(t, []string{"b"}, a.node.Running())
	})
}

func TestAChangeWaitsUntilItFits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAgent(t, config{}).start(t)
		a.want(pod("a", 50, 0), pod("b", 50, 0))
		a.want(pod("a", 70, 0), pod("b", 50, 0))
		time.Sleep(time.Minute)
		require.Equal(t, pod("a", 50, 0), a.last(a.syncs, "a").Value)
		require.Equal(t, []string{"a", "b"}, a.node.Running())

		a.want(pod("a", 70, 0))
		time.Sleep(time.Second)
		require.Equal(t, pod("a", 70, 0), a.last(a.syncs, "a").Value)
		require.EqualValues(t, 70, a.Ledger().Snapshot().Reserved[eviction.Memory])
	})
}

func TestAReleasedPodReservesAgainOnlyWhenItChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := pod("job", 50, 0)
		a := newAgent(t, config{}).start(t)
		a.want(job)
		a.Ledger().Release("job")
		time.Sleep(time.Hour)
		require.Empty(t, a.Ledger().Pods())

		job.Annotations = map[string]string{"run": "2"}
		a.want(job)
		require.Len(t, a.Ledger().Pods(), 1)
	})
}

func TestPreemptionWaitsForTheVictim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		web := pod("web", 60, 0)
		web.GracePeriod = 10 * time.Second
		a := newAgent(t, config{}).start(t)
		a.want(web)
		a.want(web, static("etcd", 60))
		require.Equal(t, []string{"web"}, a.node.Running())
		time.Sleep(10*time.Second + 1)
		require.Equal(t, []string{"etcd"}, a.node.Running())
		require.ErrorContains(t, a.last(a.ends, "web").Cause, "Preempting: The pod was stopped to make room")
	})
}

func TestAnEvictedPodStaysEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pods := []eviction.Pod{static("etcd", 1), pod("leak", 1, 0), pod("web", 1, 0)}
		a := newAgent(t, config{}).start(t)
		a.want(pods...)
		a.node.SetUsage("leak", eviction.Usage{Memory: 990 * mebibyte})
		time.Sleep(time.Hour)
		a.want(pods...)
		require.Equal(t, []string{"etcd", "web"}, a.node.Running())

		cause := a.last(a.ends, "leak").Cause
		require.ErrorIs(t, cause, lifecycle.ErrEvicted)
		var evicted *admission.EvictedError
		require.ErrorAs(t, cause, &evicted)
		assert.Equal(t, eviction.MemoryAvailable, evicted.Signal)
	})
}

func TestAPodOverItsStorageLimitIsEvicted(t *testing.T) {
	for dryRun, left := range map[bool][]string{false: {"etcd"}, true: {"etcd", "web"}} {
		synctest.Test(t, func(t *testing.T) {
			web, etcd := pod("web", 1, 0), static("etcd", 1)
			web.StorageLimits = eviction.Storage{Total: 10}
			etcd.StorageLimits = web.StorageLimits
			a := newAgent(t, config{Eviction: eviction.Config{DryRun: dryRun}}).start(t)
			a.want(web, etcd)
			a.node.SetStorage("web", eviction.Storage{Total: 11})
			a.node.SetStorage("etcd", eviction.Storage{Total: 11})
			time.Sleep(time.Minute)
			require.Equal(t, left, a.node.Running())
			require.Equal(t, !dryRun, errors.Is(a.last(a.ends, "web").Cause, lifecycle.ErrEvicted))
		})
	}
}

// The rounds must not depend on whether a pod is admitted before the Enforcer begins.
func TestStorageIsFirstMeasuredAfterOnePeriod(t *testing.T) {
	for range 200 {
		synctest.Test(t, func(t *testing.T) {
			web := pod("web", 1, 0)
			web.StorageLimits.Total = 10
			a := newAgent(t, config{})
			var err error
			a.Workers, err = admission.New(a, func(_ string, p eviction.Pod) eviction.Pod { return p }, fullMeter{a.node}, config{})
			require.NoError(t, err)
			a.want(web)
			a.start(t)
			advance(9 * time.Second)
			require.Equal(t, []string{"web"}, a.node.Running())
			advance(3 * time.Second)
			require.Empty(t, a.node.Running())
		})
	}
}

// fullMeter finds web over its limit.
type fullMeter struct{ *evictiontest.Node }

func (fullMeter) StorageUsage(context.Context, []eviction.Pod) (map[string]eviction.Storage, error) {
	return map[string]eviction.Storage{"web": {Total: 11}}, nil
}

func TestAdoptedPodsComeFirstAndOrphansEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAgent(t, config{OrphanGrace: time.Second}).start(t)
		for _, id := range []string{"a", "b", "orphan"} {
			a.node.SetPod(eviction.Pod{ID: id}, eviction.Usage{})
			a.Adopt(id)
		}
		a.want(pod("new", 10, 1000), pod("a", 70, 0), pod("b", 70, 0))
		time.Sleep(time.Second + 1)
		require.Equal(t, []string{"a", "b"}, a.node.Running())
		require.False(t, a.last(a.ends, "orphan").HasValue)
		require.EqualValues(t, 140, a.Ledger().Snapshot().Reserved[eviction.Memory])
	})
}

func TestEvictionAfterARestartRanksEveryAdoptedPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cfg config
		victims := make(chan string, 10)
		cfg.Eviction.Hooks.OnDecision = func(d eviction.Decision) { victims <- d.Eviction.Pod.ID }
		a := newAgent(t, config{})
		var err error
		a.Workers, err = admission.New(a, func(id string, p eviction.Pod) eviction.Pod {
			if id == "batch" {
				time.Sleep(time.Millisecond) // so that it is the last to be taken over
			}
			return p
		}, slowObserver{a.node}, cfg)
		require.NoError(t, err)
		a.node.SetAvailable(eviction.MemoryAvailable, mebibyte)
		for _, p := range []eviction.Pod{pod("db", 0, 1000), pod("batch", 0, 0)} {
			a.node.SetPod(p, eviction.Usage{})
			a.Adopt(p.ID)
			a.Update(p.ID, p)
		}
		a.start(t)
		require.Equal(t, "batch", <-victims)
	})
}

type slowObserver struct{ admission.Node }

func (o slowObserver) Observe(ctx context.Context, resource eviction.Resource) (eviction.Observation, error) {
	time.Sleep(time.Microsecond)
	return o.Node.Observe(ctx, resource)
}

func TestShutdownEndsAdoptedPodsThatNoSetHasNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAgent(t, config{}).start(t)
		a.Adopt("found")
		require.NoError(t, a.Shutdown(t.Context()))
		require.ErrorIs(t, a.last(a.ends, "found").Cause, lifecycle.ErrShutdown)
	})
}

type wakingObserver struct{ eviction.Observer }

func (wakingObserver) Watch(_ context.Context, _ eviction.Resource, wake func()) error {
	wake()
	return nil
}

func TestNodeOfPassesOnWakes(t *testing.T) {
	wakes := 0
	watch := func(o eviction.Observer) error {
		return admission.NodeOf(o, nil).(eviction.Watcher).Watch(t.Context(), eviction.Memory, func() { wakes++ })
	}
	require.ErrorIs(t, watch(struct{ eviction.Observer }{}), errors.ErrUnsupported)
	require.NoError(t, watch(wakingObserver{}))
	require.Equal(t, 1, wakes)
}

func TestAStuckCleanupKeepsNoPodOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAgent(t, config{})
		a.cleanupError = errors.New("busy")
		a.start(t).want(pod("a", 100, 0))
		a.want()
		a.want(pod("b", 100, 0))
		require.Equal(t, lifecycle.PhaseTerminated, a.Phase("a"))
		require.Equal(t, []string{"b"}, a.node.Running())
	})
}

func TestNoPodIsAdmittedDuringShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := static("slow", 0)
		slow.GracePeriod = time.Minute
		a := newAgent(t, config{}).start(t)
		a.want(slow, static("big", 100), static("late", 100))
		require.NoError(t, a.Shutdown(t.Context(), lifecycle.Tier[string, eviction.Pod]{
			Match: func(id string, _ eviction.Pod) bool { return id != "late" },
		}))
		require.False(t, a.last(a.ends, "late").Synced)
	})
}

// Whatever the order of events, no pod is left waiting for its turn, the node is
// never overcommitted, and nothing is held at the end.
func TestChurnLeavesNothingBehind(t *testing.T) {
	churn(t, config{})
	churn(t, config{Wait: true})
}

func churn(t *testing.T, cfg config) {
	synctest.Test(t, func(t *testing.T) {
		a := newAgent(t, cfg).start(t)
		var feeders sync.WaitGroup
		for seed := range uint64(3) {
			random := rand.New(rand.NewPCG(seed, 0))
			randomPod := func() eviction.Pod {
				p := pod(fmt.Sprint(random.IntN(8)), random.Int64N(50), random.Int32N(3)*(eviction.SystemClusterCritical/2))
				p.Name = [...]string{"", "", "x", "y"}[random.IntN(4)]
				p.GracePeriod = time.Duration(random.IntN(2)) * time.Second
				return p
			}
			feeders.Go(func() {
				for range 500 {
					switch p, q := randomPod(), randomPod(); random.IntN(6) {
					case 0:
						a.Replace(maps.All(map[string]eviction.Pod{p.ID: p, q.ID: q}))
					case 1:
						a.Terminate(p.ID, 0)
					case 2:
						time.Sleep(time.Second)
					default:
						a.Update(p.ID, p)
					}
					assert.LessOrEqual(t, a.Ledger().Snapshot().Reserved[eviction.Memory], int64(100))
				}
			})
		}
		feeders.Wait()
		time.Sleep(time.Minute)
		synctest.Wait()
		for _, key := range a.Snapshot().Keys {
			assert.False(t, key.InCall, "%+v", key)
			if p, _ := a.Get(key.Key); cfg.Wait && key.Phase == lifecycle.PhaseSyncing && a.Ledger().Fits(p) {
				wait, waiting := a.Waiting(key.Key)
				assert.False(t, waiting, "%s fits, and was not woken: %+v", key.Key, wait)
			}
		}
		require.NoError(t, a.Shutdown(t.Context()))
		assert.Zero(t, a.Records())
		assert.Zero(t, a.Ledger().Snapshot().Records)
	})
}

func TestBadArguments(t *testing.T) {
	node := new(evictiontest.Node)
	_, err := admission.New(runner{}, nil, node, admission.Config[string, spec]{})
	require.ErrorContains(t, err, "a describe function")
	_, err = admission.New(runner{}, describe, node, admission.Config[string, spec]{RetryPeriod: -1})
	require.ErrorContains(t, err, "admission: Config.RetryPeriod")

	restarts := admission.Config[string, spec]{Eviction: eviction.Config{RestartCritical: true}}
	_, err = admission.New(runner{}, describe, node, restarts)
	require.ErrorContains(t, err, "Restarter")
	_, err = admission.New(struct {
		runner
		eviction.Restarter
	}{Restarter: node}, describe, node, restarts)
	require.NoError(t, err)
}

func TestAPreemptionThatEndsDuringShutdownStartsNoPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		web, slow := pod("web", 60, 0), pod("slow", 0, 0)
		web.GracePeriod = 10 * time.Second
		slow.GracePeriod = time.Minute
		a := newAgent(t, config{}).start(t)
		a.want(web, slow)
		a.want(web, slow, static("etcd", 60))
		require.NoError(t, a.Shutdown(t.Context(), lifecycle.Tier[string, eviction.Pod]{
			Match: func(id string, _ eviction.Pod) bool { return id != "etcd" },
		}))
		require.False(t, a.last(a.ends, "etcd").Synced)
		require.Zero(t, a.Ledger().Snapshot().Records)
	})
}

func TestAPodAdmittedAsRunEndsDoesNotStartDuringShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		firstRun, endFirstRun := context.WithCancel(t.Context())
		var cfg config
		cfg.Capacity.Hooks.OnAdmit = func(eviction.Pod, *eviction.RejectionError) { endFirstRun() }
		a := newAgent(t, cfg)
		a.want(static("etcd", 60))
		require.NoError(t, a.Run(firstRun))

		// A Shutdown that is cut short leaves the pod's tier alone.
		a.want(static("etcd", 60), pod("web", 10, 0))
		require.Error(t, a.Shutdown(firstRun, lifecycle.Tier[string, eviction.Pod]{
			Match: func(id string, _ eviction.Pod) bool { return id == "web" }, Grace: time.Minute,
		}))
		a.start(t)
		require.Empty(t, a.node.Running())
	})
}

func TestAQueuedPodIsRankedByItsLatestValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAgent(t, config{})
		a.node.Hang(evictiontest.OpObserve(eviction.Memory))
		a.Update("web", static("web", 10))
		a.Update("web", pod("web", 10, 0)) // now it has to wait for the first observation
		a.Update("etcd", static("etcd", 10))
		a.start(t)
		require.Equal(t, []string{"etcd"}, a.node.Running())
	})
}
