package admission_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/eviction/evictiontest"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

func advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (a *agent) waitsFor(id string) string {
	wait, _ := a.Waiting(id)
	return wait.Message
}

func (a *agent) returns(t *testing.T, id string) bool {
	var evicted *admission.EvictedError
	require.ErrorAs(t, a.last(a.ends, id).Cause, &evicted)
	return evicted.Returns
}

func TestRefusedPodsWaitInOrderAndDoNotPoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked atomic.Int64
		cfg := config{Wait: true}
		cfg.Eviction.Hooks.OnAdmit = func(eviction.Pod, *eviction.RejectionError) { asked.Add(1) }
		cfg.Hooks.OnRejection = func(_ string, _ eviction.Pod, r eviction.RejectionError) {
			assert.True(t, r.Retry)
			assert.Contains(t, r.Message, "It waits for memory, held by ")
		}
		cfg.Lifecycle.Equal = func(a, b eviction.Pod) bool {
			assert.NotEmpty(t, a.ID, "Equal got a value that nobody gave")
			return a.ID == b.ID
		}
		var jobs []eviction.Pod
		for i := range 200 {
			jobs = append(jobs, pod(fmt.Sprint("job", i), 50, 0))
		}
		a := newAgent(t, cfg).start(t)
		a.want(jobs...)
		advance(time.Hour)
		require.EqualValues(t, 200, asked.Load())
		require.Contains(t, a.waitsFor("job7"), "It waits for memory, held by job0 and job1.")

		a.Update("urgent", pod("urgent", 50, 1))
		synctest.Wait()
		a.Terminate("job0", 0)
		synctest.Wait()
		require.Equal(t, []string{"job1", "urgent"}, a.node.Running())
		a.Ledger().Release("job1") // it has finished
		synctest.Wait()
		require.Equal(t, []string{"job1", "job2", "urgent"}, a.node.Running())
		require.Contains(t, a.waitsFor("job7"), "held by job2 and urgent.")
		require.EqualValues(t, 203, asked.Load(), "room for one pod wakes one pod")

		require.NoError(t, a.Ledger().SetAllocatable(nil))
		synctest.Wait()
		require.Len(t, a.node.Running(), 200)
	})
}

func TestAnEvictedPodReturnsEverLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		web, rival := pod("web", 1, 0), pod("rival", 1, 0)
		web.Name, rival.Name = "name", "name"
		a := newAgent(t, config{Wait: true}).start(t)
		a.want(web, rival)
		for i, backoff := range []time.Duration{10 * time.Second, 20 * time.Second, 40 * time.Second} {
			a.node.SetAvailable(eviction.MemoryAvailable, 0) // another program takes it all
			advance(time.Minute)
			require.Empty(t, a.node.Running())
			require.True(t, a.returns(t, "web"))
			require.Contains(t, a.waitsFor("web"), "It waits for MemoryPressure to end.")

			a.node.SetAvailable(eviction.MemoryAvailable, 1000*mebibyte)
			relieved := time.Now()
			advance(5*time.Minute + 5*time.Second)
			require.Contains(t, a.waitsFor("web"), "backoff of "+backoff.String())
			advance(time.Minute)
			require.Equal(t, []string{"web"}, a.node.Running(), "it has kept its name")
			require.WithinDuration(t, relieved.Add(5*time.Minute+backoff), a.starts["web"][i+1], time.Second)
		}
		_, waiting := a.Waiting("web")
		require.False(t, waiting)
	})
}

func TestAPreemptedPodReturnsWhenItFits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		web := pod("web", 60, 0)
		web.GracePeriod = 20 * time.Second
		a := newAgent(t, config{Wait: true})
		a.stopError = errors.New("busy")
		a.start(t).want(web)
		a.want(web, static("etcd", 60))
		advance(20 * time.Second)
		require.Equal(t, []string{"etcd"}, a.node.Running(), "no backoff skips the deadline")
		require.True(t, a.returns(t, "web"))
		require.Contains(t, a.waitsFor("web"), "held by etcd")
		a.want(web)
		require.Equal(t, []string{"web"}, a.node.Running())
	})
}

func TestAPodOverItsStorageLimitReturnsUntilItIsDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		web := pod("web", 1, 0)
		web.StorageLimits.Total = 10
		a := newAgent(t, config{Wait: true}).start(t)
		a.want(web)
		a.node.SetStorage("web", eviction.Storage{Total: 11})
		advance(20 * time.Second)
		require.Empty(t, a.node.Running())
		advance(5 * time.Second)
		require.True(t, a.node.SetStorage("web", eviction.Storage{Total: 11}))
		advance(15 * time.Second)
		require.Contains(t, a.waitsFor("web"), "backoff of 20s")

		web.StorageLimits.Total = 20
		a.want(web)
		require.True(t, a.node.SetStorage("web", eviction.Storage{Total: 21}), "a change ends the backoff")
		advance(8 * time.Second)
		require.Contains(t, a.waitsFor("web"), "backoff of 10s")
		a.want()
		advance(time.Second)
		require.Equal(t, lifecycle.ErrDeleted, a.last(a.ends, "web").Cause)
		require.Zero(t, a.Records())
	})
}

func TestHostPorts(t *testing.T) {
	one, other := netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.0.0.2")
	for _, c := range []struct {
		first, second eviction.HostPort
		conflict      bool
	}{
		{eviction.HostPort{Port: 80}, eviction.HostPort{Port: 80, Protocol: "TCP"}, true},
		{eviction.HostPort{Port: 80, IP: one}, eviction.HostPort{Port: 80, IP: netip.IPv4Unspecified()}, true},
		{eviction.HostPort{Port: 80}, eviction.HostPort{Port: 80, IP: one}, true},
		{eviction.HostPort{Port: 80, IP: one}, eviction.HostPort{Port: 80, IP: one}, true},
		{eviction.HostPort{Port: 80, IP: one}, eviction.HostPort{Port: 80, IP: other}, false},
		{eviction.HostPort{Port: 80}, eviction.HostPort{Port: 80, Protocol: "UDP"}, false},
		{eviction.HostPort{Port: 80}, eviction.HostPort{Port: 81}, false},
	} {
		for _, wait := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				first, second := pod("first", 1, 0), static("second", 1)
				first.HostPorts, second.HostPorts = []eviction.HostPort{c.first}, []eviction.HostPort{c.second}
				a := newAgent(t, config{Wait: wait}).start(t)
				a.want(first)
				a.want(first, second)
				if !c.conflict {
					require.Len(t, a.node.Running(), 2, "%+v", c)
					return
				}
				require.Equal(t, []string{"first"}, a.node.Running(), "%+v", c)
				require.Contains(t, a.waitsFor("second"), "It waits for host port 80/TCP, held by first.")
				a.want(second)
				advance(time.Second)
				require.Equal(t, []string{"second"}, a.node.Running())
			})
		}
	}
}

func TestAnUnwantedPodHoldsItsRoomUntilItHasStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAgent(t, config{Wait: true}).start(t)
		a.TerminateWith("old", pod("old", 60, 0), time.Minute)
		a.want(pod("new", 60, 0))
		require.Empty(t, a.node.Running())
		advance(time.Minute)
		require.Equal(t, []string{"new"}, a.node.Running())
	})
}

func TestNoPreempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		polite := static("polite", 60)
		polite.NoPreempt = true
		a := newAgent(t, config{Wait: true}).start(t)
		a.want(pod("web", 60, 0))
		a.want(pod("web", 60, 0), polite)
		advance(time.Hour)
		require.Equal(t, []string{"web"}, a.node.Running())
	})
}

func TestWithNoNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAgent(t, config{})
		var err error
		a.Workers, err = admission.New(a, func(_ string, p eviction.Pod) eviction.Pod { return p }, nil,
			config{Allocatable: eviction.Resources{eviction.Memory: 100}})
		require.NoError(t, err)
		a.start(t).want(pod("a", 60, 1), pod("b", 60, 0))
		require.Equal(t, []string{"a"}, a.node.Running())
	})
}

func TestCriticalPodsEndLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		web := pod("web", 1, 0)
		web.GracePeriod = time.Minute
		a := newAgent(t, config{}).start(t)
		a.want(web, static("etcd", 1), pod("dns", 1, eviction.SystemClusterCritical))
		time.AfterFunc(time.Minute-1, func() { assert.Len(t, a.node.Running(), 3) })
		require.NoError(t, a.Shutdown(t.Context()))
		require.Empty(t, a.node.Running())
	})
}

func TestAHungCleanupHoldsUpNothing(t *testing.T) {
	for _, wait := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			a := newAgent(t, config{Wait: wait})
			a.cleanupTakes = time.Hour
			pods := []eviction.Pod{pod("big", 90, 0), pod("x", 1, 0), pod("y", 1, 0)}
			a.start(t).want(pods...)
			a.want(append(pods, static("etcd", 90))...)
			require.Equal(t, []string{"etcd", "x", "y"}, a.node.Running())
			a.node.SetAvailable(eviction.MemoryAvailable, 0)
			advance(4 * time.Second)
			require.Equal(t, []string{"etcd"}, a.node.Running())
		})
	}
}

func TestADiskEvictionWaitsForTheCleanup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAgent(t, config{})
		a.cleanupTakes = 5 * time.Second
		a.node.SetCapacity(eviction.NodeFSAvailable, 1000)
		a.start(t).want(pod("x", 1, 0), pod("y", 1, 0))
		a.node.SetAvailable(eviction.NodeFSAvailable, 0)
		advance(5 * time.Second)
		a.node.SetAvailable(eviction.NodeFSAvailable, 1000) // x's files are gone
		advance(time.Minute)
		require.Equal(t, []string{"y"}, a.node.Running())
	})
}

func TestAHungCleanupDoesNotLetTheDiskFill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAgent(t, config{})
		a.cleanupTakes = time.Hour
		a.node.SetCapacity(eviction.NodeFSAvailable, 1000)
		a.start(t).want(pod("x", 1, 0), pod("y", 1, 1))
		for available := int64(99); a.Phase("y") == lifecycle.PhaseSyncing; available -= 10 {
			require.Positive(t, available, "y has filled the disk")
			a.node.SetAvailable(eviction.NodeFSAvailable, available)
			advance(time.Second)
		}
		require.Equal(t, lifecycle.PhaseTerminated, a.Phase("x"))
	})
}

// slowMeter takes five seconds to return what it measured at first.
type slowMeter struct{ *evictiontest.Node }

func (m slowMeter) StorageUsage(ctx context.Context, pods []eviction.Pod) (map[string]eviction.Storage, error) {
	defer time.Sleep(5 * time.Second)
	return m.Node.StorageUsage(ctx, pods)
}

func (m slowMeter) Usage(ctx context.Context, r eviction.Resource, pods []eviction.Pod) (map[string]eviction.Usage, error) {
	defer time.Sleep(5 * time.Second)
	return m.Node.Usage(ctx, r, pods)
}

func TestOnlyThePodThatWasMeasuredIsEvicted(t *testing.T) {
	for _, successor := range []eviction.Pod{pod("web", 1, 0), static("web", 1)} {
		synctest.Test(t, func(t *testing.T) {
			web := pod("web", 1, 0)
			web.StorageLimits.Total, successor.StorageLimits.Total = 10, 10
			a := newAgent(t, config{})
			var err error
			a.Workers, err = admission.New(a, func(_ string, p eviction.Pod) eviction.Pod { return p }, slowMeter{a.node}, config{})
			require.NoError(t, err)
			a.start(t).want(web)
			a.node.SetStorage("web", eviction.Storage{Total: 11})
			advance(12 * time.Second)
			a.want()
			a.want(successor)
			advance(time.Minute)
			require.Equal(t, []string{"web"}, a.node.Running())
		})
	}
}
