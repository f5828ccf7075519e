package workqueue

import (
	"github.com/podrig/podrig/internal/heap"
	"github.com/podrig/podrig/internal/table"
)

// maxSpareLevels is more priorities than a program is likely to name.
const maxSpareLevels = 16

// level is the ready keys of one priority.
type level[K comparable] struct {
	list[K]
	place heap.Item[*level[K]]
}

// ready orders the keys that can be handed out. It has no lock and no clock, and
// its cost grows only with the number of distinct priorities.
type ready[K comparable] struct {
	len       int
	all       list[K]
	plain     level[K] // priority 0, which is spared the table and the heap
	levels    table.Map[int, *level[K]]
	order     heap.Heap[*level[K]]
	spare     []*level[K]
	patience  int // the overtakes allowed; 0 for any number
	overtakes int
}

func (r *ready[K]) push(e *entry[K]) {
	r.len++
	r.all.push(e, byAge)
	r.join(e)
}

func (r *ready[K]) remove(e *entry[K]) {
	r.len--
	r.all.remove(e, byAge)
	r.leave(e)
	if r.len == 0 {
		r.overtakes = 0
	}
}

// pop takes the next key. There has to be one.
func (r *ready[K]) pop() *entry[K] {
	e := r.plain.head
	if top, _ := r.order.Min(); top != nil && (e == nil || top.Value.head.priority > 0) {
		e = top.Value.head
	}
	if e == r.all.head || r.patience > 0 && r.overtakes >= r.patience {
		e, r.overtakes = r.all.head, 0
	} else {
		r.overtakes++
	}
	r.remove(e)
	return e
}

// move gives e another priority, and keeps its age.
func (r *ready[K]) move(e *entry[K], priority int) {
	r.leave(e)
	e.priority = priority
	r.join(e)
}

func (r *ready[K]) join(e *entry[K]) {
	e.level = &r.plain
	if e.priority != 0 {
		e.level = r.levelOf(e.priority)
	}
	e.level.push(e, byLevel)
}

func (r *ready[K]) levelOf(priority int) *level[K] {
	l, known := r.levels.Get(priority)
	if known {
		return l
	}
	if last := len(r.spare) - 1; last >= 0 {
		l, r.spare = r.spare[last], r.spare[:last]
	} else {
		l = new(level[K])
		l.place.Value = l
	}
	r.levels.Set(priority, l)
	r.order.Set(&l.place, ^int64(priority)) // highest first; negation could overflow
	return l
}

func (r *ready[K]) leave(e *entry[K]) {
	l := e.level
	l.remove(e, byLevel)
	if l.head == nil && l != &r.plain {
		r.levels.Delete(e.priority)
		r.order.Remove(&l.place)
		if len(r.spare) < maxSpareLevels {
			r.spare = append(r.spare, l)
		}
	}
}
