package attach_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/attach/attachtest"
)

var (
	fuzzNodes = []string{"a", "b", "c"}
	fuzzModes = []attach.Mode{attach.ReadWriteOnce, attach.ReadWriteOncePod, attach.ReadOnlyMany, attach.ReadWriteMany}
)

// model is the naive table: one entry a node, changed by one call at a time.
type model map[string]attach.Attachment

func (m model) refuses(req request) bool {
	for node, at := range m {
		if (!req.Mode.Shared() || !at.Mode.Shared()) && (node != req.Node || at.Mode != req.Mode) {
			return true
		}
	}
	return false
}

func (m model) step(t *testing.T, a *attacher, d *fake, action byte, req request) {
	old, held := m[req.Node]
	next := attach.Attachment{Volume: "v", Node: req.Node, Mode: req.Mode, State: attach.StateUncertain}
	calls := d.Calls()
	var err error
	switch action {
	case 0, 1, 2:
		err = try(t.Context(), a, req)
		done := old.State == attach.StateAttached && old.Mode == req.Mode && !req.Refresh
		require.Equal(t, !done && m.refuses(req), errors.Is(err, attach.ErrConflict), err)
		if done || m.refuses(req) {
			require.Equal(t, calls, d.Calls())
			return
		}
		require.Equal(t, calls.Attach+1, d.Calls().Attach)
		if err == nil {
			next.State, next.Metadata = attach.StateAttached, attach.Metadata{"device": "/dev/v"}
		}
	case 3, 4:
		if err = a.Detach(t.Context(), req); err == nil {
			delete(m, req.Node)
			return
		}
		if held {
			next.Mode = old.Mode
		}
	default:
		d.Remove("v", req.Node)
		require.Equal(t, held, a.ForceDetach("v", req.Node))
		delete(m, req.Node)
		return
	}
	if !errors.Is(err, attach.ErrFinal) {
		m[req.Node] = next
	}
}

// FuzzAttacher runs a script one call at a time against the model, and then
// with its calls overlapping, when the driver judges.
func FuzzAttacher(f *testing.F) {
	for seed := range uint8(30) {
		script := make([]byte, 300)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(script)
		f.Add(uint64(seed), script)
	}
	f.Fuzz(func(t *testing.T, seed uint64, script []byte) {
		synctest.Test(t, func(t *testing.T) {
			faults := attachtest.Faults{RefusalRate: 0.15, LostRequestRate: 0.1, LostReplyRate: 0.1, HangRate: 0.05}
			d, err := attachtest.NewDriver[string](attachtest.Config{Latency: 3 * time.Second, Seed: seed, Faults: faults})
			require.NoError(t, err)
			a, err := attach.New(d, attach.Config{CallTimeout: 10 * time.Second})
			require.NoError(t, err)
			a.SkipFirstListing() // the model has no listings
			each := func(do func(action byte, req request)) {
				for i := 0; i+1 < min(len(script), 600); i += 2 {
					arg := script[i+1]
					do(script[i], request{Volume: "v", Node: fuzzNodes[arg%3], Mode: fuzzModes[arg/3%4], Refresh: arg >= 192})
					held := model{}
					for _, at := range a.Holders("v") {
						held[at.Node] = at
					}
					for _, node := range d.Nodes("v") {
						require.Contains(t, held, node, "attached, but not held")
					}
				}
			}

			m := model{}
			each(func(action byte, req request) {
				m.step(t, a, d, action%6, req)
				for _, node := range fuzzNodes {
					got, _ := a.Get("v", node)
					require.Equal(t, m[node], got)
				}
			})
			each(func(action byte, req request) {
				time.Sleep(time.Duration(action/8%4) * time.Second)
				synctest.Wait()
				background(func() error {
					ctx, cancel := context.WithTimeout(t.Context(), time.Second<<(action/32))
					defer cancel()
					return overlapping(ctx, a, d, action%8, req)
				})
			})

			time.Sleep(time.Hour)
			require.NoError(t, d.SetFaults(attachtest.Faults{}))
			for _, at := range a.Holders("") {
				require.NoError(t, a.Detach(t.Context(), request{Volume: at.Volume, Node: at.Node}))
			}
			require.Empty(t, d.Nodes("v"))
			require.Zero(t, a.Snapshot())
			require.NoError(t, d.Err())
		})
	})
}

func overlapping(ctx context.Context, a *attacher, d *fake, action byte, req request) (err error) {
	switch action {
	case 0, 1, 2:
		err = try(ctx, a, req)
	case 3, 4, 5:
		err = a.Detach(ctx, req)
	case 6:
		_, err = a.Verify(ctx, "")
	default:
		d.Remove("v", req.Node)
		a.ForceDetach("v", req.Node)
	}
	return err
}
