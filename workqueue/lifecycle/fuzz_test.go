package lifecycle_test

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/podrig/podrig/workqueue/lifecycle"
)

func nameOf(_, value int) string { return [...]string{"", "a", "a", "b"}[value%4] }

type modelLife struct {
	phase          lifecycle.Phase
	name           string
	value, next    int // 0: none
	inCall, again  bool
	callValue, seq int
}

// model is the contract with time standing still, by linear search.
type model map[int]*modelLife

func (m model) update(key, value, seq int) {
	switch l, name := m[key], nameOf(key, value); {
	case l == nil || l.phase == lifecycle.PhaseWaiting && l.name != name:
		m[key] = &modelLife{phase: lifecycle.PhaseWaiting, name: name, value: value, seq: seq}
	case l.phase == lifecycle.PhaseWaiting || l.phase == lifecycle.PhaseSyncing:
		l.value, l.again = value, true
	default:
		l.next = value
	}
}

func (m model) terminate(key, value int) {
	if m[key] == nil {
		m[key] = &modelLife{phase: lifecycle.PhaseWaiting}
	}
	l := m[key]
	if value != 0 && (l.value == 0 || l.phase == lifecycle.PhaseWaiting) {
		l.value, l.name = value, nameOf(key, value)
	} else if value != 0 && l.phase == lifecycle.PhaseSyncing {
		l.value = value
	}
	if l.next = 0; l.phase == lifecycle.PhaseWaiting || l.phase == lifecycle.PhaseSyncing {
		l.phase, l.inCall, l.again = lifecycle.PhaseTerminating, false, true
	}
}

func (m model) finish(key, seq int, asks result, err error) {
	switch l := m[key]; {
	case err != nil:
	case l.phase == lifecycle.PhaseTerminating:
		l.phase, l.again = lifecycle.PhaseTerminated, true
	case l.phase == lifecycle.PhaseTerminated:
		if delete(m, key); l.next != 0 {
			m.update(key, l.next, seq)
		}
	case asks.Finished && l.value == l.callValue:
		m.terminate(key, 0)
	case asks.Again:
		l.again = true
	}
}

func (m model) advance() {
	lives := slices.SortedFunc(maps.Values(m), func(a, b *modelLife) int { return a.seq - b.seq })
	for _, l := range lives {
		holds := func(o *modelLife) bool { return o.name != "" && o.name == l.name && o.phase != lifecycle.PhaseWaiting }
		if l.phase == lifecycle.PhaseWaiting && !slices.ContainsFunc(lives, holds) {
			l.phase, l.again = lifecycle.PhaseSyncing, true
		}
		if l.phase != lifecycle.PhaseWaiting && l.again && !l.inCall {
			l.inCall, l.again, l.callValue = true, false, l.value
		}
	}
}

// same is require.Equal without its cost, which would be most of a fuzz run.
func same[T comparable](t *testing.T, want, got T) {
	if want != got {
		t.Helper()
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func FuzzWorkers(f *testing.F) {
	random := rand.NewChaCha8([32]byte{})
	for range 50 {
		script := make([]byte, 120)
		_, _ = random.Read(script)
		f.Add(script)
	}
	type seen struct {
		phase lifecycle.Phase
		value int
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		synctest.Test(t, func(t *testing.T) {
			var calls sync.Map
			var asks result
			replies := [...]chan error{make(chan error), make(chan error), make(chan error), make(chan error)}
			w, _ := start(t, config{ExclusiveName: nameOf}, func(ctx context.Context, p lifecycle.Phase, c call) (result, error) {
				_, overlaps := calls.Swap(c.Key, seen{p, c.Value})
				defer calls.Delete(c.Key)
				if overlaps || c.HasValue != (c.Value != 0) {
					t.Errorf("call %+v; overlaps another: %v", c, overlaps)
				}
				select {
				case err := <-replies[c.Key]:
					return asks, err
				case <-ctx.Done():
					return result{}, nil
				}
			})
			synctest.Wait()
			m := model{}
			for i := 1; i < min(len(script), 400); i += 2 {
				key, value := int(script[i]%4), i*4+int(script[i]/4%4)
				switch op, l := script[i-1]%10, m[key]; {
				case op < 2:
					w.Update(key, value)
					m.update(key, value, i)
				case op == 2:
					w.Terminate(key, 0)
					m.terminate(key, 0)
				case op == 3:
					w.TerminateWith(key, value, 0)
					m.terminate(key, value)
				case op == 4:
					if same(t, l != nil, w.Wake(key)); l != nil {
						l.again = true
					}
				case l != nil && l.inCall:
					err := map[byte]error{5: errBoom}[op]
					asks, l.inCall = result{Finished: op == 6, Again: op == 7}, false
					replies[key] <- err
					m.finish(key, i, asks, err)
				}
				m.advance()
				synctest.Wait()
				phases, names := maps.Collect(w.All()), map[string]bool{"": true}
				same(t, len(m), len(phases))
				for key, l := range m {
					names[l.name] = true
					same(t, l.phase, phases[key])
					got, inCall := calls.Load(key)
					if same(t, l.inCall, inCall); inCall {
						same(t, seen{l.phase, l.callValue}, got.(seen))
					}
				}
				same(t, len(m)+len(names)-1, w.Snapshot().Records)
			}
		})
	})
}
