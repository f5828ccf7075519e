package reconcile_test

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/opexec"
	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/attach/attachtest"
	"github.com/podrig/podrig/opexec/reconcile"
)

var (
	fuzzVolumes = []string{"v", "w", "x"}
	fuzzNodes   = []string{"n1", "n2", "n3"}
	fuzzModes   = []attach.Mode{attach.ReadWriteOnce, attach.ReadWriteOnce, attach.ReadOnlyMany, attach.ReadWriteMany}
	fuzzFaults  = []attachtest.Faults{{}, {RefusalRate: 0.5}, {RefusalRate: 0.1, LostRequestRate: 0.2, LostReplyRate: 0.2, HangRate: 0.1}}
)

// model is what the caller of a reconciler knows, and keeps across a restart.
type model struct {
	*world
	setup setup

	mu           sync.Mutex // guards the fields below against checkCall
	wants        map[string][]request
	inUse        map[string][]string // by node
	outOfService map[string]bool
}

// checkCall judges a call as it reaches the driver.
func (m *model) checkCall(method string, req request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if method == "attach" {
		assert.Contains(m.t, slices.Concat(slices.Collect(maps.Values(m.wants))...), req, "an attach that is not wanted")
	} else {
		assert.False(m.t, slices.Contains(m.inUse[req.Node], req.Volume) && !m.outOfService[req.Node], "%v was detached in use", req)
	}
}

func (m *model) apply(action, arg byte) {
	user := string('a' + rune(arg%4))
	node := fuzzNodes[arg/4%3]
	volume := fuzzVolumes[arg/12%4%3]
	req := request{Volume: volume, Node: node, Mode: fuzzModes[arg/48%4]}
	reqs := []request{req}
	for i, also := range fuzzVolumes { // the action's high bits add volumes
		if action/16>>i&1 == 1 && also != volume {
			reqs = append(reqs, request{Volume: also, Node: node, Mode: fuzzModes[action/128*2]})
		}
	}
	switch action %= 16; action {
	case 0, 1, 2:
		m.sleep([]time.Duration{300 * time.Millisecond, time.Second, 7 * time.Second}[action])
	case 3:
		m.setFaults(fuzzFaults[arg%3])
	case 4:
		m.restart(arg)
	case 5:
		m.MarkSynced()
	case 6:
		m.interfere(arg/48%4, volume, node)
	default:
		m.tell(action, user, reqs...)
	}
	synctest.Wait()
}

// interfere changes an attachment behind the reconciler's back.
func (m *model) interfere(how byte, volume, node string) {
	switch how {
	case 0:
		m.driver.Remove(volume, node)
		m.attacher.ForceDetach(volume, node)
	case 1: // a foreign holder, as if a listing had just found it
		if _, held := m.attacher.Get(volume, node); !held {
			m.driver.Put(volume, node, attach.ReadOnlyMany)
			require.NoError(m.t, m.attacher.Restore(attach.Attachment{Volume: volume, Node: node, State: attach.StateForeign}))
		}
	default:
		m.driver.Remove(volume, node)
	}
}

func (m *model) tell(action byte, user string, reqs ...request) {
	req := reqs[0]
	m.mu.Lock()
	defer m.mu.Unlock()
	switch action {
	case 7:
		if m.inUse[req.Node] == nil {
			m.inUse[req.Node] = []string{req.Volume}
		} else {
			delete(m.inUse, req.Node)
		}
		m.SetInUse(req.Node, m.inUse[req.Node]...)
	case 8:
		m.outOfService[req.Node] = !m.outOfService[req.Node]
		m.SetOutOfService(req.Node, m.outOfService[req.Node])
	case 9, 10:
		delete(m.wants, user)
		m.Release(user)
	default:
		if m.Want(user, reqs...) == nil {
			m.wants[user] = reqs
		}
	}
}

// restart restores the holders. Depending on arg it forgets which had succeeded,
// and also restores the wants that were only waiting, which then conflict.
func (m *model) restart(arg byte) {
	m.stop()
	stored := m.attacher.Holders("")
	for i := range stored {
		if arg%2 == 0 {
			stored[i].State = attach.StateUncertain
		}
	}
	users := slices.Sorted(maps.Keys(m.wants))
	for _, user := range users {
		req := m.wants[user][0]
		if _, held := m.attacher.Get(req.Volume, req.Node); !held && arg/2%2 == 0 {
			stored = append(stored, attach.Attachment{Volume: req.Volume, Node: req.Node, Mode: req.Mode})
		}
	}
	m.build(m.setup)
	require.NoError(m.t, m.attacher.Restore(stored...))
	for _, node := range fuzzNodes {
		m.SetInUse(node, m.inUse[node]...)
		m.SetOutOfService(node, m.outOfService[node])
	}
	m.run()
	if arg/4%2 == 0 {
		slices.Reverse(users)
	}
	for _, user := range users {
		m.want(user, m.wants[user]...)
	}
}

// converge stops the faults, and then serves the wants a generation at a time.
func (m *model) converge() {
	m.setFaults(attachtest.Faults{})
	m.MarkSynced()
	for _, node := range fuzzNodes {
		if m.inUse[node] != nil {
			m.tell(7, "", request{Node: node})
		}
		if m.outOfService[node] {
			m.tell(8, "", request{Node: node})
		}
	}
	for {
		m.sleep(time.Minute)
		served := m.checkServed()
		if len(m.wants) == 0 {
			break
		}
		require.NotEmpty(m.t, served, "deadlock: %+v", m.Snapshot())
		for _, user := range served {
			m.tell(9, user, request{})
		}
	}
	require.Equal(m.t, reconcile.Snapshot{Synced: true}, m.Snapshot())
	require.Empty(m.t, m.attacher.Holders(""))
}

// checkServed requires that only what is wanted is attached, and that a user
// waits only if it competes with another. It returns those that have all they want.
func (m *model) checkServed() (served []string) {
	all := slices.Concat(slices.Collect(maps.Values(m.wants))...)
	attached := map[string][]string{}
	for user, reqs := range m.wants {
		complete, competes := true, false
		for _, req := range reqs {
			if status, _ := m.Get(req.Volume, req.Node); status.Phase == reconcile.PhaseAttached {
				attached[req.Volume] = append(attached[req.Volume], req.Node)
			} else {
				complete = false
			}
			competes = competes || slices.ContainsFunc(all, func(other request) bool {
				return other.Volume == req.Volume && other.Node != req.Node && (!req.Mode.Shared() || !other.Mode.Shared())
			})
		}
		require.True(m.t, complete || competes, "%s waits for nobody: %+v", user, m.Snapshot())
		if complete {
			served = append(served, user)
		}
	}
	for _, volume := range fuzzVolumes {
		slices.Sort(attached[volume])
		require.Equal(m.t, slices.Compact(attached[volume]), m.driver.Nodes(volume), "%+v", m.Snapshot())
	}
	return served
}

// The fake driver itself reports an exclusive volume on two nodes.
func FuzzReconciler(f *testing.F) {
	for seed := range uint8(200) {
		script := make([]byte, 20+2*int(seed))
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(script)
		f.Add(seed, script)
	}
	f.Fuzz(func(t *testing.T, seed uint8, script []byte) {
		s := setup{
			executor:   opexec.Config{MaxRunning: int(seed % 3), InitialBackoff: time.Second, MaxBackoff: 8 * time.Second},
			reconciler: reconcile.Config{VerifyPeriod: 5 * time.Second, DetachForeign: true},
			seed:       uint64(seed),
		}
		bubble(t, s, func(w *world) {
			m := &model{world: w, setup: s, wants: map[string][]request{}, inUse: map[string][]string{}, outOfService: map[string]bool{}}
			w.driver.onCall = m.checkCall
			w.run()
			for i := 0; i+1 < min(len(script), 600); i += 2 {
				m.apply(script[i], script[i+1])
			}
			m.converge()
		})
	})
}

// The fuzzer makes one change at a time. Here users race each other and the calls,
// and follow the order that SetInUse asks for.
func TestVolumeIsAttachedWhileItsUserHasIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		driver, err := attachtest.NewDriver[string](attachtest.Config{Faults: fuzzFaults[2]})
		require.NoError(t, err)
		w := &world{t: t, driver: &recorder{Driver: driver}}
		w.build(setup{executor: opexec.Config{InitialBackoff: time.Millisecond, MaxBackoff: time.Second}})
		w.MarkSynced()
		w.run()
		defer w.stop()

		var users sync.WaitGroup
		for n, node := range fuzzNodes {
			users.Go(func() {
				for i := range 200 {
					assert.NoError(t, w.Want(node, request{Volume: "v", Node: node, Mode: fuzzModes[n]}))
					if i%3 == 0 {
						w.Release(node)
						continue
					}
					w.SetInUse(node, "v")
					ctx, cancel := context.WithTimeout(t.Context(), 24*time.Hour)
					_, err := w.Wait(ctx, "v", node)
					cancel()
					assert.NoError(t, err)
					w.Release(node)
					time.Sleep(time.Duration(i%2) * time.Second)
					assert.Contains(t, driver.Nodes("v"), node)
					w.SetInUse(node)
				}
			})
		}
		users.Wait()
		w.sleep(time.Hour)
		require.NoError(t, driver.Err())
		require.Empty(t, driver.Nodes("v"))
	})
}
