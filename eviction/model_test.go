package eviction_test

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/evictiontest"
)

const modelTransition = 20 * time.Second

// modelRule works out a threshold's state from its whole history, each time.
type modelRule struct {
	signal         eviction.Signal
	condition      eviction.Condition
	limit, reclaim int64
	grace          time.Duration
}

type modelSample struct {
	at        time.Time
	available map[eviction.Signal]int64
}

func (r modelRule) replay(history []modelSample) (pressure, due bool) {
	var met, everMet, read, evicting bool
	var since, last, now time.Time
	for _, s := range history {
		var available int64
		now = s.at
		if available, read = s.available[r.signal]; !read {
			continue
		}
		if !met {
			since = now
		}
		if met = available < r.limit || evicting && available < r.limit+r.reclaim; met {
			everMet, last = true, now
		}
		evicting = met && now.Sub(since) >= r.grace
	}
	return everMet && now.Sub(last) < modelTransition, read && met && now.Sub(since) >= r.grace
}

// modelVictim compares pods key by key.
func modelVictim(pods map[string]eviction.Pod, usage map[string]eviction.Usage, resource eviction.Resource) (victim string) {
	var best []int64
	for id, p := range pods {
		over := usage[id].Memory - p.Requests[resource]
		if resource == eviction.EphemeralStorage {
			over = usage[id].Local.Bytes - p.Requests[resource]
		}
		keys := []int64{1, int64(p.Priority), -over}
		if over > 0 {
			keys[0] = 0
		}
		if p.Source != eviction.SourceStatic && (victim == "" || cmp.Or(slices.Compare(keys, best), cmp.Compare(id, victim)) < 0) {
			victim, best = id, keys
		}
	}
	return victim
}

// fixedClock is cheaper than a Mock, whose Add sleeps.
type fixedClock struct {
	clock.Clock
	now time.Time
}

func (c *fixedClock) Now() time.Time                  { return c.now }
func (c *fixedClock) Until(t time.Time) time.Duration { return t.Sub(c.now) }

func FuzzManager(f *testing.F) {
	f.Add([]byte{0, 1, 0, 10, 0, 99, 1, 4, 2, 10, 5, 0, 5, 0, 5, 30, 5, 0})
	f.Add([]byte{0, 200, 0, 37, 0, 90, 2, 70, 5, 4, 5, 4, 4, 1, 5, 4, 4, 0, 5, 4, 3, 5, 2, 250, 5, 0, 5, 25, 5, 0})
	f.Add([]byte{1, 77, 0, 250, 0, 3, 3, 1, 2, 1, 4, 2, 5, 1, 4, 3, 5, 1, 4, 0, 5, 1, 5, 1})
	f.Add([]byte("02x722A0ABA%02A0902b.$\x05&YA")) // evicting for memory also frees disk
	f.Fuzz(func(t *testing.T, script []byte) {
		rules := []modelRule{
			{eviction.MemoryAvailable, eviction.MemoryPressure, 50, 20, 0},
			{eviction.MemoryAvailable, eviction.MemoryPressure, 100, 20, 10 * time.Second},
			{eviction.NodeFSAvailable, eviction.DiskPressure, 50, 0, 0},
		}
		clk := &fixedClock{clock.NewMock(), epoch}
		node := &evictiontest.Node{Clock: clk}
		node.SetCapacity(eviction.MemoryAvailable, 400)
		node.SetCapacity(eviction.NodeFSAvailable, 400)
		settings := eviction.Settings{NoDefaults: true, PressureTransitionPeriod: modelTransition}
		require.NoError(t, parseFlags(&settings, "--eviction-hard=memory.available<50,nodefs.available<50",
			"--eviction-soft=memory.available<100", "--eviction-soft-grace-period=memory.available=10s",
			"--eviction-minimum-reclaim=memory.available=20"))
		m := newManager(t, node, eviction.Config{Settings: settings, Clock: clk})
		pods, usage := map[string]eviction.Pod{}, map[string]eviction.Usage{}
		var history []modelSample

		for script = script[:min(len(script), 400)]; len(script) >= 2; script = script[2:] {
			op, n := script[0]%6, int64(script[1])
			switch op {
			case 0, 1:
				p := eviction.Pod{ID: fmt.Sprint(n%7, "-", len(node.Evictions())), Priority: int32(n%3) - 1, Requests: eviction.Resources{eviction.Memory: n % 5 * 20}}
				p.GracePeriod = -1 // or a hard threshold would call Evict again, to shorten it
				if op == 1 {
					p.Source = eviction.SourceStatic
				}
				pods[p.ID], usage[p.ID] = p, eviction.Usage{Memory: n / 2, Local: eviction.DiskUsage{Bytes: n % 4 * 30}}
				node.SetPod(p, usage[p.ID])
			case 2:
				node.SetAvailable(eviction.MemoryAvailable, n)
			case 3:
				node.SetAvailable(eviction.NodeFSAvailable, n)
			case 4:
				node.Fail(observeMemory, []error{nil, assert.AnError}[n&1])
				node.Fail(observeDisk, []error{nil, assert.AnError}[n>>1&1])
			case 5:
				clk.now = clk.now.Add(time.Duration(n%32) * time.Second)
				sample, failed := modelSample{clk.now, map[eviction.Signal]int64{}}, false
				for _, r := range rules {
					o, err := node.Observe(t.Context(), r.signal.Resource())
					if failed = failed || err != nil; err == nil {
						sample.available[r.signal] = o.Signals[r.signal].Available
					}
				}
				history = append(history, sample)
				var want []string
				var on []eviction.Condition
				for _, r := range rules {
					pressure, due := r.replay(history)
					if pressure {
						on = append(on, r.condition)
					}
					if victim := modelVictim(pods, usage, r.signal.Resource()); due && want == nil && victim != "" {
						want = []string{victim}
						delete(pods, victim)
					}
				}
				slices.Sort(on)
				before := len(node.Evictions())
				_, err := m.Step(t.Context())
				require.Equal(t, failed, err != nil, err)
				require.Equal(t, want, victims(node.Evictions()[before:]))
				require.Equal(t, slices.Compact(on), conditions(m))
			}
		}
	})
}
