package reconcile_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/logtest"
	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/attach/attachtest"
	"github.com/podrig/podrig/opexec/reconcile"
)

func TestBootDiskIsLeftAlone(t *testing.T) {
	bubble(t, setup{}, func(w *world) {
		w.driver.Put("boot", "n1", attach.ReadWriteOnce)
		w.MarkSynced()
		w.run()
		w.want("pod", exclusive("n1"))
		w.sleep(time.Hour)
		w.release("pod")
		w.sleep(time.Hour)
		require.Equal(w.t, []string{"n1"}, w.driver.Nodes("boot"))
		status, _ := w.Get("boot", "n1")
		require.Equal(w.t, "it was attached by somebody else", status.Reason)
	})
}

func TestVolumeLeftByAnEarlierRunMovesUnlessInUse(t *testing.T) {
	bubble(t, setup{}, func(w *world) {
		w.driver.Put("v", "b", attach.ReadWriteOnce)
		w.setFaults(attachtest.Faults{LostReplyRate: 1})
		w.SetInUse("b", "v")
		w.MarkSynced()
		w.run()
		w.want("pod", exclusive("a"))
		w.sleep(time.Second)
		require.Regexp(w.t, "waits for the driver's first listing: .*no reply", w.obstacle("a"))

		w.setFaults(attachtest.Faults{})
		w.sleep(9 * time.Second)
		require.Contains(w.t, w.obstacle("a"), `held by node "b", where it is still in use`)
		w.SetInUse("b")
		w.await("a")
		w.requireCalls("10s detach b", "11s attach a")
	})
}

func onNode(node string, volumes ...string) (reqs []request) {
	for _, volume := range volumes {
		reqs = append(reqs, request{Volume: volume, Node: node, Mode: attach.ReadWriteOnce})
	}
	return reqs
}

func (w *world) restoreVolume(volume, node string) {
	w.driver.Put(volume, node, attach.ReadWriteOnce)
	require.NoError(w.t, w.attacher.Restore(attach.Attachment{Volume: volume, Node: node, Mode: attach.ReadWriteOnce, State: attach.StateAttached}))
}

// requireBothOn lets things settle, and checks where g0 and g1 are.
func (w *world) requireBothOn(node string) {
	w.t.Helper()
	w.sleep(time.Minute)
	require.Equal(w.t, [][]string{{node}, {node}}, [][]string{w.driver.Nodes("g0"), w.driver.Nodes("g1")})
}

func TestUsersOfTwoVolumesDoNotDeadlock(t *testing.T) {
	t.Run("one was restored on a volume, and is replayed last", func(t *testing.T) {
		bubble(t, setup{}, func(w *world) {
			w.restoreVolume("g1", "a")
			w.SetInUse("a", "g0", "g1")
			w.SetInUse("b", "g0", "g1") // so a volume that b got could never be taken back
			w.run()
			w.want("B", onNode("b", "g0", "g1")...)
			w.sleep(time.Minute)
			status, _ := w.Get("g0", "b")
			require.Equal(w.t, `"B" also needs volume "g1": it is held by node "a", where it is still in use`, status.Reason)
			w.want("A", onNode("a", "g0", "g1")...)
			w.MarkSynced()
			w.requireBothOn("a")
			w.release("A")
			w.SetInUse("a")
			w.requireBothOn("b")
		})
	})
	t.Run("each was restored on one, and the one in use stays", func(t *testing.T) {
		bubble(t, setup{}, func(w *world) {
			w.restoreVolume("g0", "a")
			w.restoreVolume("g1", "b")
			w.SetInUse("b", "g1")
			w.want("A", onNode("a", "g0", "g1")...)
			w.want("B", onNode("b", "g0", "g1")...)
			w.MarkSynced()
			w.run()
			w.requireBothOn("b")
		})
	})
	t.Run("each asks for the other's, and nothing is taken before that", func(t *testing.T) {
		running(t, setup{}, func(w *world) {
			w.want("A", onNode("a", "g0")...)
			w.want("B", onNode("b", "g1")...)
			w.want("B", onNode("b", "g0", "g1")...)
			w.sleep(time.Hour)
			require.Zero(w.t, w.driver.Calls().Detach)
			w.want("A", onNode("a", "g0", "g1")...)
			w.requireBothOn("a")
			w.release("A")
			w.requireBothOn("b")
		})
	})
}

func TestBlockedVolumeNamesItsHoldersAndIsWarnedOf(t *testing.T) {
	logger, log := logtest.New()
	running(t, setup{reconciler: reconcile.Config{Logger: logger}}, func(w *world) {
		w.want("db-0", exclusive("n1"))
		w.want("backup", exclusive("n1"))
		w.await("n1")
		began := time.Now()
		w.want("db-1", exclusive("n2"))
		w.sleep(10 * time.Minute)
		require.Equal(w.t, reconcile.Status{
			Volume: "v", Node: "n2", Mode: attach.ReadWriteOnce, Users: []string{"db-1"}, Phase: reconcile.PhaseBlocked, Since: began,
			Blocker: "n1", BlockerUsers: []string{"backup", "db-0"},
			Reason: `it is held by node "n1" for "backup" "db-0", where it is attached and wanted`,
		}, w.Snapshot().Attachments[1])
		require.Len(w.t, log.Lines("volume is attached"), 1)
		warnings := log.Lines("is overdue")
		require.Len(w.t, warnings, 1)
		require.Contains(w.t, warnings[0], "db-0")
	})
}

func TestDriverThatCannotListIsReportedAtTheStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logger, log := logtest.New()
		r := runWith(t, func() error { return nil }, reconcile.Config{Logger: logger})
		require.NoError(t, r.Want("pod", attach.Request[*[64]byte]{Volume: "v", Node: "n", Mode: attach.ReadWriteOnce}))
		ctx, cancel := context.WithTimeout(t.Context(), 1)
		defer cancel()
		_, err := r.Wait(ctx, "v", "n")
		require.NoError(t, err)
		synctest.Wait()
		require.Len(t, log.Lines("cannot list"), 1)
	})
}
