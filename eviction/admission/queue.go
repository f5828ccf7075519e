package admission

import (
	"math"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/heap"
	"github.com/podrig/podrig/internal/table"
)

// A pod's rank is its place in the order of admission, lowest first. That of an
// ordinary pod is its priority, negated, so these come before any.
const (
	rankAdopted = math.MinInt64 + iota
	rankStatic
	rankCritical
)

func rankOf(pod eviction.Pod, criticality eviction.Criticality) int64 {
	switch {
	case pod.Source == eviction.SourceStatic:
		return rankStatic
	case criticality.IsCritical(pod):
		return rankCritical
	}
	return -int64(pod.EffectivePriority())
}

// queue orders the pods that have yet to ask for admission. A pod stays in it
// while it asks. Its owner's lock guards it, and its zero value is empty.
type queue[K comparable] struct {
	places    table.Map[K, *place]
	order     heap.Heap[*place]
	noAdopted chan struct{} // closed when the last adopted pod has left; nil unless that is awaited
}

type place struct {
	item  heap.Item[*place]
	front chan struct{} // closed when it gets to the front; nil unless its pod waits
}

func (q *queue[K]) has(key K) bool {
	_, queued := q.places.Get(key)
	return queued
}

// set puts key behind the others of that rank, unless it is queued with that rank already.
func (q *queue[K]) set(key K, rank int64) {
	p, queued := q.places.Get(key)
	if !queued {
		p = new(place)
		p.item.Value = p
		q.places.Set(key, p)
	}
	if !queued || q.order.Key(&p.item) != rank {
		q.order.Set(&p.item, rank)
		q.wakeFront()
	}
}

func (q *queue[K]) remove(key K) {
	p, queued := q.places.Get(key)
	if !queued {
		return
	}
	q.places.Delete(key)
	q.order.Remove(&p.item)
	p.wake()
	q.wakeFront()
}

// watch returns a channel that is closed when it is key's turn, or nil if key is
// not queued and need not wait.
func (q *queue[K]) watch(key K) <-chan struct{} {
	p, queued := q.places.Get(key)
	if !queued {
		return nil
	}
	front := make(chan struct{})
	p.front = front
	q.wakeFront()
	return front
}

// watchAdopted returns a channel that is closed once no adopted pod is queued.
func (q *queue[K]) watchAdopted() <-chan struct{} {
	if q.noAdopted == nil {
		q.noAdopted = make(chan struct{})
	}
	noAdopted := q.noAdopted
	q.wakeFront()
	return noAdopted
}

func (q *queue[K]) wakeFront() {
	first, rank := q.order.Min()
	if first != nil {
		first.Value.wake()
	}
	if q.noAdopted != nil && (first == nil || rank != rankAdopted) {
		close(q.noAdopted)
		q.noAdopted = nil
	}
}

func (p *place) wake() {
	if p.front != nil {
		close(p.front)
		p.front = nil
	}
}
