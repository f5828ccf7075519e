package reconcile_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/opexec"
	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/attach/attachtest"
	"github.com/podrig/podrig/opexec/reconcile"
)

func TestSharedVolumeReachesEveryNodeAsFastAsTheLimitsAllow(t *testing.T) {
	const nodes = 5000
	for limit, want := range map[int]time.Duration{0: time.Second, 1000: 5 * time.Second} {
		running(t, setup{executor: opexec.Config{MaxRunning: limit}}, func(w *world) {
			began := time.Now()
			for i := range nodes {
				require.NoError(w.t, w.Want(fmt.Sprint(i), shared(fmt.Sprint(i))))
			}
			for i := range nodes {
				_, err := w.Wait(w.t.Context(), "v", fmt.Sprint(i))
				require.NoError(w.t, err)
			}
			require.Equal(w.t, want, time.Since(began))
			require.Len(w.t, w.driver.Nodes("v"), nodes)
			require.Equal(w.t, nodes, w.driver.Calls().Attach)
		})
	}
}

func TestExclusiveVolumeMovesInOneDetachAndOneAttach(t *testing.T) {
	running(t, setup{}, func(w *world) {
		w.want("pod", exclusive("n1"))
		w.await("n1")
		w.want("pod", exclusive("n2"))
		require.Equal(w.t, 2*time.Second, w.await("n2"))
		w.requireCalls("0s attach n1", "1s detach n1", "2s attach n2")
	})
}

func TestAttachmentStaysWhileAnyUserWantsIt(t *testing.T) {
	running(t, setup{}, func(w *world) {
		w.want("a", exclusive("n1"), exclusive("n1"))
		w.want("b", exclusive("n1"))
		w.want("b", exclusive("n1"))
		w.release("a")
		w.release("a")
		w.sleep(time.Hour)
		w.want("b")
		w.sleep(time.Second)
		w.requireCalls("0s attach n1", "1h0m0s detach n1")
		require.Equal(w.t, reconcile.Snapshot{Synced: true}, w.Snapshot())
	})
}

func TestConflictingWantsAreServedInOrder(t *testing.T) {
	running(t, setup{}, func(w *world) {
		w.want("1", shared("n1"))
		w.want("2", exclusive("n2"))
		w.want("gives up", exclusive("n9"))
		w.want("3", shared("n3"))
		w.want("4", exclusive("n4"))
		w.want("2", exclusive("n2"))
		w.release("gives up")
		require.Contains(w.t, w.obstacle("n3"), `node "n2" is ahead of it in line`)
		w.await("n1")
		w.release("1")
		w.want("1", shared("n1")) // its detach has begun, so it goes to the back
		for _, user := range []string{"2", "3", "4"} {
			w.await("n" + user)
			w.release(user)
		}
		w.await("n1")
		w.requireCalls("0s attach n1", "1s detach n1", "2s attach n2", "3s detach n2", "4s attach n3",
			"5s detach n3", "6s attach n4", "7s detach n4", "8s attach n1")
	})
}

func TestFailingAttachKeepsItsTurn(t *testing.T) {
	running(t, setup{}, func(w *world) {
		w.setFaults(attachtest.Faults{RefusalRate: 1})
		w.want("a", exclusive("n1"))
		w.want("b", exclusive("n2"))
		w.sleep(2 * time.Second)
		w.setFaults(attachtest.Faults{})
		w.await("n1")
		w.requireCalls("0s attach n1", "51s attach n1")
	})
}

func TestDetachDoesNotWaitForTheBackoffOfAnAttach(t *testing.T) {
	running(t, setup{}, func(w *world) {
		w.setFaults(attachtest.Faults{LostReplyRate: 1})
		w.want("pod", exclusive("n1"))
		w.sleep(2 * time.Second)
		w.setFaults(attachtest.Faults{})
		w.release("pod")
		w.sleep(time.Hour)
		w.requireCalls("0s attach n1", "2s detach n1")
	})
}

func TestQueuedCallsThatAreNoLongerNeededNeverStart(t *testing.T) {
	running(t, setup{executor: opexec.Config{MaxRunning: 1}}, func(w *world) {
		w.want("1", shared("n1"))
		w.await("n1")
		w.want("2", shared("n2"))
		w.want("3", shared("n3"))
		w.release("1")
		w.release("3")
		w.SetInUse("n1", "v")
		w.sleep(time.Hour)
		w.requireCalls("0s attach n1", "1s attach n2")
	})
}

func TestCallThatIsDroppedJustAfterItsTurnCameNeverStarts(t *testing.T) {
	slowHook := opexec.Hooks{OnStart: func(string, time.Duration) { time.Sleep(time.Second) }}
	running(t, setup{executor: opexec.Config{Hooks: slowHook}}, func(w *world) {
		w.want("pod", exclusive("n1"))
		w.release("pod")
		w.sleep(time.Second)
		w.want("pod", exclusive("n1"))
		w.await("n1")
		w.release("pod")
		w.want("pod", exclusive("n1"))
		w.await("n1")
		w.sleep(time.Hour)
		w.requireCalls("2s attach n1")
	})
}

func TestRunningCallIsLeftToFinish(t *testing.T) {
	running(t, setup{}, func(w *world) {
		w.want("pod", exclusive("n1"))
		w.release("pod")
		w.sleep(time.Second)
		w.want("pod", exclusive("n1"))
		w.await("n1")
		w.requireCalls("0s attach n1", "1s detach n1", "2s attach n1")
	})
}

func TestChangeOfMode(t *testing.T) {
	running(t, setup{}, func(w *world) {
		for _, mode := range []attach.Mode{attach.ReadWriteOnce, attach.ReadOnlyMany, attach.ReadWriteMany} {
			w.want("pod", request{Volume: "v", Node: "n1", Mode: mode})
			w.await("n1")
		}
		w.requireCalls("0s attach n1", "1s detach n1", "2s attach n1", "3s attach n1")
	})
}

func TestVolumeInUseMovesOnlyWhenItsNodeIsOutOfService(t *testing.T) {
	events := make(chan string, 3)
	hooks := reconcile.Hooks{
		OnAttach: func(took time.Duration) { events <- fmt.Sprint("attach ", took) },
		OnDetach: func(took time.Duration, forced bool) { events <- fmt.Sprint("detach ", took, forced) },
	}
	running(t, setup{reconciler: reconcile.Config{Hooks: hooks}}, func(w *world) {
		w.want("pod", exclusive("n1"))
		w.SetInUse("n1", "v", "other")
		w.await("n1")
		w.want("pod", exclusive("n2"))
		w.sleep(24 * time.Hour)
		require.Contains(w.t, w.obstacle("n2"), `held by node "n1", where it is still in use`)
		w.SetOutOfService("n1", true)
		require.Equal(w.t, []string{"n1"}, w.Snapshot().OutOfService)
		require.Equal(w.t, 2*time.Second, w.await("n2"))
	})
	require.Equal(t, []string{"attach 1s", "detach 24h0m1s true", "attach 24h0m2s"}, []string{<-events, <-events, <-events})
}

func TestNodeThatUsesAVolumeKeepsItWhenWantedAgain(t *testing.T) {
	running(t, setup{}, func(w *world) {
		w.want("a", exclusive("n1"))
		w.SetInUse("n1", "v")
		w.await("n1")
		w.want("b", exclusive("n2"))
		w.release("a")
		w.want("c", exclusive("n1"))
		require.Zero(w.t, w.await("n1"))
		w.requireCalls("0s attach n1")
	})
}

func TestWaitAndSnapshotSayWhatIsInTheWay(t *testing.T) {
	running(t, setup{}, func(w *world) {
		w.setFaults(attachtest.Faults{LostReplyRate: 1})
		w.want("pod", exclusive("n1"))
		w.sleep(time.Second)
		retryAt := time.Now().Add(50 * time.Second)
		require.Equal(w.t, `reconcile: context canceled while waiting for volume "v" on node "n1": it is being attached, `+
			`backing off until `+retryAt.Format(time.RFC3339)+`, after failure 1: `+
			`attach: attach of volume "v" on node "n1" failed: attachtest: injected fault: no reply`, w.obstacle("n1"))

		w.want("pod", exclusive("n2"))
		w.sleep(time.Second)
		require.Regexp(w.t, `held by node "n1", where it is being detached, backing off until .*no reply`, w.obstacle("n2"))
		all := w.Snapshot().Attachments
		require.ErrorIs(w.t, all[0].Err, attachtest.ErrInjected)
		require.Equal(w.t, retryAt.Add(time.Second), all[0].RetryAt)
		require.Equal(w.t, "n1", all[1].Blocker)
		require.True(w.t, strings.HasSuffix(w.obstacle("n2"), ": "+all[1].Reason))
		require.Equal(w.t, "map[attached:0 attaching:0 blocked:1 detaching:1 in-use:0 kept:0]", fmt.Sprint(w.Counts()))

		w.setFaults(attachtest.Faults{})
		require.True(w.t, w.attacher.ForceDetach("v", "n1"))
		require.Equal(w.t, time.Second, w.await("n2"))
	})
}

func TestWaitEndsWhenNothingCanSatisfyIt(t *testing.T) {
	running(t, setup{}, func(w *world) {
		w.want("a", exclusive("n1"))
		w.want("b", exclusive("n2"))
		w.want("c", exclusive("n3"))
		time.AfterFunc(time.Minute, func() { w.Release("b") })
		_, err := w.Wait(w.t.Context(), "v", "n2")
		require.ErrorIs(w.t, err, reconcile.ErrNotWanted)
		time.AfterFunc(time.Minute, w.stop)
		_, err = w.Wait(w.t.Context(), "v", "n3")
		require.ErrorIs(w.t, err, reconcile.ErrStopped)
		require.ErrorContains(w.t, w.Run(w.t.Context()), "already")
		w.release("a")
		w.requireCalls("0s attach n1")
	})
}

func TestRestoredHolderIsDetachedOnlyOnceSynced(t *testing.T) {
	bubble(t, setup{}, func(w *world) {
		w.restore("n1", attach.StateAttached)
		require.Equal(w.t, reconcile.PhaseKept, w.phase("n1"))
		w.run()
		w.want("early", exclusive("n1"))
		w.release("early")
		w.want("pod", exclusive("n2"))
		w.sleep(time.Hour)
		require.Contains(w.t, w.obstacle("n2"), "MarkSynced")
		w.MarkSynced()
		w.await("n2")
		w.requireCalls("1h0m0s detach n1", "1h0m1s attach n2")
	})
}

func TestRestoredHolderKeepsTheVolumeWhoeverIsWantedFirst(t *testing.T) {
	bubble(t, setup{reconciler: reconcile.Config{NoVerify: true}}, func(w *world) {
		w.restore("n1", attach.StateUncertain)
		w.want("waiter", exclusive("n2"))
		w.want("holder", exclusive("n1"))
		w.MarkSynced()
		w.run()
		w.sleep(time.Hour)
		w.requireCalls("0s attach n1")
	})
}

func TestRestoredHoldersThatConflict(t *testing.T) {
	for name, c := range map[string]struct {
		second attach.State
		inUse  bool
		calls  []string
	}{
		"the first to be wanted stays": {attach.StateUncertain, false, []string{"0s detach n2", "1s attach n1"}},
		"one that is attached stays":   {attach.StateAttached, false, []string{"0s detach n1"}},
		"one that is in use stays":     {attach.StateUncertain, true, []string{"0s detach n1", "1s attach n2"}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, setup{}, func(w *world) {
				w.restore("n1", attach.StateUncertain)
				w.restore("n2", c.second)
				w.run()
				w.want("a", exclusive("n1"))
				w.want("b", exclusive("n2"))
				if c.inUse {
					w.SetInUse("n2", "v")
				}
				w.MarkSynced()
				w.sleep(time.Hour)
				w.requireCalls(c.calls...)
			})
		})
	}
}

func TestRestoredHoldersThatGiveWayKeepTheirOrderOfArrival(t *testing.T) {
	bubble(t, setup{}, func(w *world) {
		for _, node := range []string{"n1", "n2", "n3"} {
			require.NoError(w.t, w.attacher.Restore(attach.Attachment{Volume: "v", Node: node, Mode: attach.ReadWriteOnce}))
		}
		order := []string{"n1", "n2", "n3", "not restored"}
		for _, node := range order {
			w.want(node, exclusive(node))
		}
		w.MarkSynced()
		w.run()
		for _, node := range order {
			w.sleep(time.Minute)
			require.Equal(w.t, []string{node}, w.driver.Nodes("v"))
			w.release(node)
		}
	})
}

func TestVerificationRepairs(t *testing.T) {
	for _, c := range []struct {
		cfg  reconcile.Config
		want []string
	}{
		{reconcile.Config{}, []string{"n1", "stranger"}},
		{reconcile.Config{DetachForeign: true}, []string{"n1"}},
		{reconcile.Config{NoVerify: true}, []string{"stranger"}},
	} {
		running(t, setup{reconciler: c.cfg}, func(w *world) {
			w.want("pod", shared("n1"))
			w.await("n1")
			w.driver.Remove("v", "n1")
			w.driver.Put("v", "stranger", attach.ReadOnlyMany)
			w.sleep(62 * time.Second) // a period, a listing and a call
			require.Equal(w.t, c.want, w.driver.Nodes("v"))
		})
	}
}

func TestBadRequestChangesNothing(t *testing.T) {
	_, err := reconcile.New[string](nil, reconcile.Config{})
	require.ErrorContains(t, err, "attacher is nil")
	running(t, setup{}, func(w *world) {
		_, err := reconcile.New(w.attacher, reconcile.Config{VerifyPeriod: -1})
		require.ErrorContains(w.t, err, "Config.VerifyPeriod")
		w.want("a", shared("n1"))
		w.want("b", shared("n1"))
		w.await("n1")
		before := w.Snapshot()
		require.ErrorContains(w.t, w.Want("", shared("n2")), "user is empty")
		for want, bad := range map[string]request{
			"Volume is empty":   {Node: "n", Mode: attach.ReadOnlyMany},
			"Node is empty":     shared(""),
			"Mode must be":      {Volume: "v", Node: "n"},
			"Refresh":           {Volume: "v", Node: "n", Mode: attach.ReadOnlyMany, Refresh: true},
			"also requested as": exclusive("n2"),
			"never be had":      exclusive("n3"),
			"another user":      exclusive("n1"),
		} {
			require.ErrorContains(w.t, w.Want("a", shared("n2"), bad), want)
		}
		require.Equal(w.t, before, w.Snapshot())
	})
}

func TestNewestDataIsUsedAndNeverShown(t *testing.T) {
	var log strings.Builder
	logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	running(t, setup{opexec.Config{Logger: logger}, reconcile.Config{Logger: logger}, 0}, func(w *world) {
		req := exclusive("n1")
		req.Data = " secret-1"
		w.setFaults(attachtest.Faults{LostReplyRate: 1})
		w.want("pod", req)
		w.sleep(time.Second)
		snapshot, err := json.Marshal(w.Snapshot())
		require.NoError(w.t, err)
		shown := fmt.Sprintf("%s %+v %v %v", snapshot, w.Snapshot(), w.obstacle("n1"), w.Want("other", req, shared("n1")))
		require.Contains(w.t, string(snapshot), "injected fault")
		require.NotContains(w.t, shown, "secret")

		w.setFaults(attachtest.Faults{})
		req.Data = " secret-2"
		w.want("pod", req)
		w.await("n1")
		w.release("pod")
		w.requireCalls("0s attach n1 secret-1", "51s attach n1 secret-2", "52s detach n1 secret-2")
	})
	require.Contains(t, log.String(), "operation failed")
	require.NotContains(t, log.String(), "secret")
}

// funcs is a driver that cannot list.
type funcs func() error

func (f funcs) Attach(context.Context, attach.Request[*[64]byte]) (attach.Metadata, error) {
	return nil, f()
}
func (f funcs) Detach(context.Context, attach.Request[*[64]byte]) error { return f() }

func runWith(t *testing.T, driver funcs, cfg reconcile.Config) *reconcile.Reconciler[*[64]byte] {
	attacher, err := attach.New(driver, attach.Config{})
	require.NoError(t, err)
	r, err := reconcile.New(attacher, cfg)
	require.NoError(t, err)
	go func() { _ = r.Run(t.Context()) }()
	return r
}

func TestDataIsDroppedAfterTheDetach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := runWith(t, func() error { return nil }, reconcile.Config{})
		data := new([64]byte)
		kept := weak.Make(data)
		require.NoError(t, r.Want("a", attach.Request[*[64]byte]{Volume: "v", Node: "n1", Mode: attach.ReadOnlyMany, Data: data}))
		require.NoError(t, r.Want("b", attach.Request[*[64]byte]{Volume: "v", Node: "n2", Mode: attach.ReadOnlyMany}))
		synctest.Wait()
		runtime.GC()
		require.NotNil(t, kept.Value())
		r.Release("a")
		synctest.Wait()
		runtime.GC()
		require.Nil(t, kept.Value())
	})
}

func TestBrokenUserCodeCostsOneRetry(t *testing.T) {
	for _, broken := range []func() error{
		func() error { panic("oops") },
	} {
		synctest.Test(t, func(t *testing.T) {
			calls := 0
			r := runWith(t, func() error {
				calls++
				if calls%2 == 1 {
					return broken()
				}
				return nil
			}, reconcile.Config{
				OnChange: func(string, string) { _ = broken() },
				Hooks: reconcile.Hooks{
					OnAttach: func(time.Duration) { _ = broken() },
					OnDetach: func(time.Duration, bool) { _ = broken() },
				},
			})
			require.NoError(t, r.Want("pod", attach.Request[*[64]byte]{Volume: "v", Node: "n", Mode: attach.ReadWriteOnce}))
			_, err := r.Wait(t.Context(), "v", "n")
			require.NoError(t, err)
			r.Release("pod")
			time.Sleep(time.Second)
			require.Zero(t, r.Snapshot())
			require.Equal(t, 4, calls)
		})
	}
}

func TestOnChangeFollowsAnAttachment(t *testing.T) {
	var (
		w    *world
		seen []string
	)
	onChange := func(volume, node string) {
		status, ok := w.Get(volume, node)
		seen = append(seen, fmt.Sprintf("%s %d %t", status.Phase, status.Failures, ok))
	}
	running(t, setup{reconciler: reconcile.Config{OnChange: onChange}}, func(running *world) {
		w = running
		w.setFaults(attachtest.Faults{RefusalRate: 1})
		w.want("pod", exclusive("n1"))
		w.setFaults(attachtest.Faults{})
		w.sleep(time.Hour)
		w.release("pod")
		w.sleep(time.Hour)
	})
	require.Equal(t, []string{"attaching 0 true", "attaching 1 true", "attached 0 true", "detaching 0 true", " 0 false"}, seen)
}
