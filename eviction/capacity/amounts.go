package capacity

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"math/bits"
	"slices"

	"github.com/podrig/podrig/eviction"
)

// Pods is the resource of which every pod takes one, whatever it requests.
const Pods eviction.Resource = "pods"

// request is how much of r a pod takes.
func request(pod *eviction.Pod, r eviction.Resource) int64 {
	if r == Pods {
		return 1
	}
	return pod.Requests[r]
}

// requests yields each resource that a pod takes some of.
func requests(pod *eviction.Pod) iter.Seq2[eviction.Resource, int64] {
	return func(yield func(eviction.Resource, int64) bool) {
		for r, n := range pod.Requests {
			if r != Pods && n > 0 && !yield(r, n) {
				return
			}
		}
		yield(Pods, 1)
	}
}

// builtIn reports whether every node has r, so that leaving it out of the
// allocatable resources cannot mean that there is none.
func builtIn(r eviction.Resource) bool {
	switch r {
	case eviction.CPU, eviction.Memory, eviction.EphemeralStorage, eviction.PIDs, Pods:
		return true
	}
	return false
}

func checkAmounts(amounts eviction.Resources) error {
	var negative []eviction.Resource
	for r, n := range amounts {
		if n < 0 {
			negative = append(negative, r)
		}
	}
	if len(negative) == 0 {
		return nil
	}
	r := slices.Min(negative)
	return fmt.Errorf("%s is %d, want zero or more", r, amounts[r])
}

func sortedNames(amounts eviction.Resources) []eviction.Resource {
	return slices.Sorted(maps.Keys(amounts))
}

// total is a sum of requests. It has 128 bits because adopted pods are not
// checked, and a sum that wrapped around would let everything in.
type total struct{ hi, lo uint64 }

func (t total) plus(n int64) total {
	lo, carry := bits.Add64(t.lo, uint64(n), 0)
	return total{t.hi + carry, lo}
}

// minus stops at zero.
func (t total) minus(n int64) total {
	lo, borrow := bits.Sub64(t.lo, uint64(n), 0)
	if borrow > t.hi {
		return total{}
	}
	return total{t.hi - borrow, lo}
}

func (t total) capped() int64 {
	if t.hi > 0 || t.lo > math.MaxInt64 {
		return math.MaxInt64
	}
	return int64(t.lo)
}
