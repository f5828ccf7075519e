package capacity_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/capacity"
)

// model is a node that adds everything up each time.
type model map[string]eviction.Pod

func (m model) sum(r eviction.Resource) (n int64) {
	for _, p := range m {
		if n += p.Requests[r]; r == capacity.Pods {
			n++
		}
	}
	return n
}

// fits reports whether p fits once the pods that gone picks have left.
func (m model) fits(p eviction.Pod, allocatable amounts, gone func(eviction.Pod) bool) bool {
	before := maps.Clone(m)
	maps.DeleteFunc(before, func(id string, other eviction.Pod) bool { return id != p.ID && gone(other) })
	after := maps.Clone(before)
	after[p.ID] = p
	for r, limit := range allocatable {
		if after.sum(r) > max(limit, before.sum(r)) {
			return false
		}
	}
	return true
}

func FuzzLedger(f *testing.F) {
	f.Add([]byte("\x00\x01\x3f\x00\x02\x3f\x00\x03\x3f\x03\x04\x3f\x03\x05\x7f\x05\x04\x00"))
	f.Add([]byte("\x04\x01\xff\x04\x02\xff\x0c\x03\xff\x0b\x04\x09\x00\x02\x01\x03\x04\x09\x06\x00\x05\x03\x06\x01"))
	f.Add([]byte("\x04\x00\x00\x04\x01\x01\x04\x02\x08\x04\x03\x40\x14\x04\x01\x03\x05\x00\x13\x06\x07\x00\x07\x00"))
	f.Fuzz(func(t *testing.T, script []byte) {
		var (
			mu          sync.Mutex
			evicted     []string
			failing     bool
			m           = model{}
			failures    = map[string]int{} // of the attempts to stop each pod
			allocatable = amounts{"memory": 16, "cpu": 16, "a.b/gpu": 4, capacity.Pods: 5}
		)
		l, err := capacity.New(allocatable, capacity.Config{Preempter: evictFunc(func(_ context.Context, e eviction.Eviction) error {
			mu.Lock()
			defer mu.Unlock()
			if evicted = append(evicted, e.Pod.ID); failing {
				return errors.New("stuck")
			}
			return nil
		})})
		require.NoError(t, err)
		nobody := func(eviction.Pod) bool { return false }
		ordinary := func(p eviction.Pod) bool { return p.Source != eviction.SourceStatic }
		stoppable := func(p eviction.Pod) bool { return ordinary(p) && failures[p.ID] < 2 }
		cheap := func(p eviction.Pod) bool { return stoppable(p) && (p.QOS != eviction.Guaranteed || failures[p.ID] > 0) }

		for ; len(script) >= 3; script = script[3:] {
			op, size := script[0], int64(script[2])
			p := eviction.Pod{ID: fmt.Sprint(script[1] % 8), Requests: amounts{"memory": size & 7, "cpu": size >> 3 & 7, "a.b/gpu": size >> 6}}
			if op&16 != 0 {
				p.QOS = eviction.Guaranteed
			}
			switch op % 8 {
			case 4:
				require.NoError(t, l.Adopt(p))
				m[p.ID] = p
			case 5:
				l.Release(p.ID)
				delete(m, p.ID)
				delete(failures, p.ID)
			case 6:
				allocatable["memory"] = size % 32
				require.NoError(t, l.SetAllocatable(allocatable))
			case 3, 7:
				p.Source = eviction.SourceStatic
				fallthrough
			default:
				evicted, failing = nil, op&8 != 0
				fits := failures[p.ID] == 0 && m.fits(p, allocatable, nobody)
				preempts := failures[p.ID] == 0 && !fits && !ordinary(p) && m.fits(p, allocatable, ordinary)
				cheapSuffice, stoppableSuffice := m.fits(p, allocatable, cheap), m.fits(p, allocatable, stoppable)

				err := l.Admit(t.Context(), p)
				require.Equal(t, fits || preempts && !failing, err == nil, "%v", err)
				require.Equal(t, preempts, len(evicted) > 0)
				for _, id := range evicted {
					require.True(t, ordinary(m[id]), "a static pod was preempted")
					require.True(t, cheap(m[id]) || !cheapSuffice, "a Guaranteed pod was preempted needlessly")
					require.True(t, stoppable(m[id]) || !stoppableSuffice, "a stuck pod was tried needlessly")
					if failures[id]++; !failing {
						delete(m, id)
						delete(failures, id)
					}
				}
				if err == nil {
					require.True(t, m.fits(p, allocatable, nobody), "overcommitted")
					m[p.ID] = p
				}
			}
			require.Equal(t, slices.Sorted(maps.Keys(m)), held(l))
			reserved := l.Snapshot().Reserved
			for r := range allocatable {
				require.Equal(t, m.sum(r), reserved[r], r)
			}
		}
		for id := range m {
			l.Release(id)
		}
		require.Equal(t, capacity.Snapshot{Allocatable: allocatable, Reserved: amounts{}}, l.Snapshot())
	})
}
