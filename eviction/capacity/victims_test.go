package capacity_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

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
