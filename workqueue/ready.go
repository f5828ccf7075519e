package workqueue

import (
	"github.com/podrig/podrig/internal/heap"
	"github.com/podrig/podrig/internal/list"
)

// readyKeys decides the order in which keys are handed out. It has no lock and no clock.
type readyKeys[K comparable] struct {
	// byAge holds every key, oldest first.
	byAge list.List[*entry[K]]
	// byPriority holds every key, highest priority first and then by arrival. It is
	// empty for as long as all keys have priority 0, since byAge then has that order.
	byPriority heap.Heap[*entry[K]]

	overtakes    int // how many times in a row the oldest key has been passed over
	maxOvertakes int // 0 for no limit
}

func (r *readyKeys[K]) len() int { return r.byAge.Len() }

func (r *readyKeys[K]) push(e *entry[K]) {
	r.byAge.PushBack(&e.byAge, e)
	if e.priority != 0 || r.byPriority.Len() > 0 {
		r.place(e)
	}
}

// place puts e behind the other keys of its priority. It keeps its age.
func (r *readyKeys[K]) place(e *entry[K]) {
	if r.byPriority.Len() == 0 {
		// A key stays in the heap until it leaves, so this costs each key only once.
		for other := range r.byAge.All() {
			r.rank(other)
		}
	}
	r.rank(e)
}

func (r *readyKeys[K]) rank(e *entry[K]) {
	e.byPriority.Value = e
	r.byPriority.Set(&e.byPriority, ^int64(e.priority)) // highest first; negation could overflow
}

func (r *readyKeys[K]) remove(e *entry[K]) {
	e.byAge.Remove()
	if e.byPriority.Queued() {
		r.byPriority.Remove(&e.byPriority)
	}
	if r.len() == 0 {
		r.overtakes = 0
	}
}

// pop takes the next key. There has to be one.
func (r *readyKeys[K]) pop() *entry[K] {
	next := r.byAge.Front().Value
	urgent, _ := r.byPriority.Min()
	mayOvertake := r.maxOvertakes == 0 || r.overtakes < r.maxOvertakes
	if urgent != nil && urgent.Value != next && mayOvertake {
		next = urgent.Value
		r.overtakes++
	} else {
		r.overtakes = 0
	}
	r.remove(next)
	return next
}
