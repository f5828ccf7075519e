package capacity_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/capacity"
)

func TestVictims(t *testing.T) {
	class := func(qos eviction.QOSClass, memory ...int64) (pods []eviction.Pod) {
		for _, n := range memory {
			p := pod(fmt.Sprint(qos, n), n)
			p.QOS = qos
			pods = append(pods, p)
		}
		return pods
	}
	both := func(id string, memory, cpu int64) eviction.Pod {
		return eviction.Pod{ID: id, Requests: amounts{"memory": memory, "cpu": cpu}}
	}
	const burstable, guaranteed = eviction.Burstable, eviction.Guaranteed
	memory := amounts{"memory": 100}
	for name, c := range map[string]struct {
		pods  []eviction.Pod
		short amounts
		want  []string
	}{
		"one pod before two":    {class(burstable, 60, 50, 120), memory, []string{"Burstable120"}},
		"least Guaranteed":      {append(class(burstable, 60, 30), class(guaranteed, 50, 200)...), memory, []string{"Burstable60", "Guaranteed50"}},
		"no set is enough":      {class(burstable, 60, 30), memory, nil},
		"two before Guaranteed": {append(class(burstable, 60, 50), class(guaranteed, 100)...), memory, []string{"Burstable60", "Burstable50"}},
		"BestEffort for a slot": {append(class(burstable, 1), class(eviction.BestEffort, 0)...), amounts{capacity.Pods: 1}, []string{"BestEffort0"}},
		"squared distance":      {[]eviction.Pod{both("m", 100, 0), both("c", 0, 100), both("h1", 50, 50), both("h2", 50, 50)}, amounts{"memory": 100, "cpu": 100}, []string{"h1", "h2"}},
		"tie to memory":         {[]eviction.Pod{both("a", 300, 1), both("b", 200, 9)}, memory, []string{"b"}},
		"tie to CPU":            {[]eviction.Pod{both("a", 200, 9), both("b", 200, 1)}, memory, []string{"b"}},
		"tie to priority":       {[]eviction.Pod{{ID: "a"}, {ID: "b", Priority: -1}}, amounts{capacity.Pods: 1}, []string{"b"}},
		"none that is no help":  {[]eviction.Pod{both("a", 0, 1), both("b", 1<<60, 0)}, amounts{"memory": 1 << 60, "cpu": 0}, []string{"b"}},
	} {
		for range 2 {
			victims, ok := capacity.Victims(c.pods, c.short)
			var ids []string
			for _, v := range victims {
				ids = append(ids, v.ID)
			}
			assert.Equal(t, c.want, ids, name)
			assert.Equal(t, c.want != nil, ok, name)
			slices.Reverse(c.pods)
		}
	}
}

// plainVictims is the documented rule with a look at every pod for every victim.
func plainVictims(pods []eviction.Pod, short amounts, tierOf func(eviction.Pod) int) (ids []string) {
	without := func(short amounts, gone func(eviction.Pod) bool) amounts {
		rest := maps.Clone(short)
		for _, p := range pods {
			for r := range rest {
				if gone(p) {
					rest[r] -= p.Requests[r]
				}
			}
		}
		maps.DeleteFunc(rest, func(_ eviction.Resource, n int64) bool { return n <= 0 })
		return rest
	}
	if len(without(short, func(eviction.Pod) bool { return true })) > 0 {
		return nil
	}
	for tier := 8; tier >= 0; {
		rest := without(short, func(p eviction.Pod) bool { return tierOf(p) < tier || slices.Contains(ids, p.ID) })
		if len(rest) == 0 {
			tier--
			continue
		}
		distance := func(p eviction.Pod) (d float64) {
			for _, r := range slices.Sorted(maps.Keys(rest)) {
				left := float64(max(rest[r]-p.Requests[r], 0)) / float64(rest[r])
				d += float64(left * left)
			}
			return d
		}
		members := slices.DeleteFunc(slices.Clone(pods), func(p eviction.Pod) bool { return tierOf(p) != tier || slices.Contains(ids, p.ID) })
		ids = append(ids, slices.MinFunc(members, func(a, b eviction.Pod) int {
			return cmp.Or(cmp.Compare(distance(a), distance(b)), cmp.Compare(a.Requests["memory"], b.Requests["memory"]),
				cmp.Compare(a.Requests["cpu"], b.Requests["cpu"]), cmp.Compare(a.Priority, b.Priority), cmp.Compare(a.ID, b.ID))
		}).ID)
	}
	return ids
}

func TestPreemptionFollowsThePlainRule(t *testing.T) {
	classes := []eviction.QOSClass{eviction.BestEffort, eviction.Burstable, eviction.Guaranteed}
	random := rand.New(rand.NewPCG(1, 2))
	preemptions := 0
	for round := range 300 {
		byPriority := round%2 == 0
		tierOf := func(p eviction.Pod) int {
			if byPriority {
				return 3*int(p.Priority) + slices.Index(classes, p.QOS)
			}
			return slices.Index(classes, p.QOS)
		}
		pods := make([]eviction.Pod, random.IntN(40))
		full := amounts{"memory": 0, "cpu": 0, "a.b/gpu": 0}
		for i := range pods {
			pods[i] = eviction.Pod{ID: fmt.Sprint(i), QOS: classes[random.IntN(3)], Priority: random.Int32N(3), Requests: amounts{
				"memory": random.Int64N(10), "cpu": random.Int64N(10), "a.b/gpu": random.Int64N(2),
			}}
			for r, n := range pods[i].Requests {
				full[r] += n
			}
		}
		l, err := capacity.New(full, capacity.Config{
			PreemptByPriority: byPriority, Preempter: evictFunc(func(context.Context, eviction.Eviction) error { return nil }),
		})
		require.NoError(t, err)
		for _, p := range pods {
			require.NoError(t, l.Adopt(p))
		}
		critical := static("critical", 0)
		critical.Requests = amounts{"memory": random.Int64N(80), "cpu": random.Int64N(80), "a.b/gpu": random.Int64N(4)}
		_ = l.Admit(t.Context(), critical)

		var gone []string
		left := held(l)
		for _, p := range pods {
			if !slices.Contains(left, p.ID) {
				gone = append(gone, p.ID)
			}
		}
		require.ElementsMatch(t, plainVictims(pods, critical.Requests, tierOf), gone, "round %d", round)
		preemptions += min(len(gone), 1)
	}
	require.Greater(t, preemptions, 100)
}

func TestOneShortResourceFollowsThePlainRule(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 100 {
		pods := make([]eviction.Pod, 1+random.IntN(60))
		var all int64
		for i := range pods {
			pods[i] = eviction.Pod{ID: fmt.Sprint(i), Requests: amounts{"memory": 1 + random.Int64N(4), "cpu": random.Int64N(2 << (round % 12))}}
			all += pods[i].Requests["cpu"]
		}
		short := amounts{"cpu": 1 + random.Int64N(all+1)}
		victims, _ := capacity.Victims(pods, short)
		var ids []string
		for _, v := range victims {
			ids = append(ids, v.ID)
		}
		require.Equal(t, plainVictims(pods, short, func(eviction.Pod) int { return 0 }), ids, "round %d", round)
	}
}

func TestBatchesOfVictimsAreEnoughAndNoMore(t *testing.T) {
	var pods []eviction.Pod
	for i := range 6000 {
		resource := []eviction.Resource{"memory", "cpu", "a.b/gpu"}[i%3]
		pods = append(pods, eviction.Pod{ID: fmt.Sprint(i), QOS: eviction.Burstable, Requests: amounts{resource: 10}})
	}
	short := amounts{"memory": 15_000, "cpu": 7000}
	victims, ok := capacity.Victims(pods, short)
	require.True(t, ok)
	freed := amounts{}
	for _, v := range victims {
		for r, n := range v.Requests {
			freed[r] += n
		}
	}
	assert.Equal(t, short, freed)
}
