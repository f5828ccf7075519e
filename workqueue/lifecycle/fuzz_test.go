package lifecycle_test

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
	case l == nil || l.phase == lifecycle.Waiting && l.name != name:
		m[key] = &modelLife{phase: lifecycle.Waiting, name: name, value: value, seq: seq}
	case l.phase == lifecycle.Waiting || l.phase == lifecycle.Syncing:
		l.value, l.again = value, true
	default:
		l.next = value
	}
}

func (m model) terminate(key, value int) {
	if m[key] == nil {
		m[key] = &modelLife{phase: lifecycle.Waiting}
	}
	l := m[key]
	if value != 0 && (l.value == 0 || l.phase == lifecycle.Waiting) {
		l.value, l.name = value, nameOf(key, value)
	} else if value != 0 && l.phase == lifecycle.Syncing {
		l.value = value
	}
	if l.next = 0; l.phase == lifecycle.Waiting || l.phase == lifecycle.Syncing {
		l.phase, l.inCall, l.again = lifecycle.Terminating, false, true
	}
}

func (m model) finish(key, seq int, finished bool, err error) {
	switch l := m[key]; {
	case err != nil:
	case l.phase == lifecycle.Terminating:
		l.phase, l.again = lifecycle.Terminated, true
	case l.phase == lifecycle.Terminated:
		if delete(m, key); l.next != 0 {
			m.update(key, l.next, seq)
		}
	case finished && l.value == l.callValue:
		m.terminate(key, 0)
	}
}

func (m model) advance() {
	lives := slices.SortedFunc(maps.Values(m), func(a, b *modelLife) int { return a.seq - b.seq })
	for _, l := range lives {
		holds := func(o *modelLife) bool { return o.name != "" && o.name == l.name && o.phase != lifecycle.Waiting }
		if l.phase == lifecycle.Waiting && !slices.ContainsFunc(lives, holds) {
			l.phase, l.again = lifecycle.Syncing, true
		}
		if l.phase != lifecycle.Waiting && l.again && !l.inCall {
			l.inCall, l.again, l.callValue = true, false, l.value
		}
	}
}

func FuzzWorkers(f *testing.F) {
	random := rand.NewChaCha8([32]byte{})
	for range 15 {
		script := make([]byte, 400)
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
			var finished bool
			replies := [...]chan error{make(chan error), make(chan error), make(chan error), make(chan error)}
			w, _ := start(t, config{ExclusiveName: nameOf}, func(ctx context.Context, p lifecycle.Phase, c call) (result, error) {
				_, overlaps := calls.Swap(c.Key, seen{p, c.Value})
				defer calls.Delete(c.Key)
				assert.False(t, overlaps)
				assert.Equal(t, c.Value != 0, c.HasValue)
				select {
				case err := <-replies[c.Key]:
					return result{Finished: finished}, err
				case <-ctx.Done():
					return result{}, nil
				}
			})
			synctest.Wait()
			m := model{}
			for i := 1; i < len(script); i += 2 {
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
					if require.Equal(t, l != nil, w.Wake(key)); l != nil {
						l.again = true
					}
				case l != nil && l.inCall:
					err := map[byte]error{5: errBoom}[op]
					finished, l.inCall = op == 6, false
					replies[key] <- err
					m.finish(key, i, finished, err)
				}
				m.advance()
				synctest.Wait()
				phases, names := maps.Collect(w.All()), map[string]bool{"": true}
				require.Len(t, phases, len(m))
				for key, l := range m {
					names[l.name] = true
					require.Equal(t, l.phase, phases[key])
					got, inCall := calls.Load(key)
					if require.Equal(t, l.inCall, inCall); inCall {
						require.Equal(t, seen{l.phase, l.callValue}, got)
					}
				}
				require.Equal(t, len(m)+len(names)-1, w.Snapshot().Records)
			}
		})
	})
}
