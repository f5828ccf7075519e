package admission

import (
	"context"
	"math"
	"sync"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/heap"
)

// A pod's rank is its place in the order of admission, lowest first. That of an
// ordinary pod is its priority, negated, so these come before any.
const (
	rankAdopted      = math.MinInt64 + iota
	rankAfterAdopted // not a pod: see evictor.Pods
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

// queue makes pods ask for admission in order. A pod stays in it while it asks.
type queue struct {
	mu    sync.Mutex // guards order, and every place
	order heap.Heap[*place]
}

type place struct {
	item  heap.Item[*place]
	front chan struct{} // closed when it gets to the front; nil unless its pod waits
}

// set puts p behind the others of that rank, unless it is queued with that rank already.
func (q *queue) set(p *place, rank int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !p.item.Queued() || q.order.Key(&p.item) != rank {
		p.item.Value = p
		q.order.Set(&p.item, rank)
		q.wakeFrontLocked()
	}
}

func (q *queue) remove(p *place) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.order.Remove(&p.item)
	p.wake()
	q.wakeFrontLocked()
}

// await returns nil once p is at the front, or is not queued.
func (q *queue) await(ctx context.Context, p *place) error {
	q.mu.Lock()
	if !p.item.Queued() {
		q.mu.Unlock()
		return nil
	}
	front := make(chan struct{})
	p.front = front
	q.wakeFrontLocked()
	q.mu.Unlock()
	select {
	case <-front:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (q *queue) wakeFrontLocked() {
	if first, _ := q.order.Min(); first != nil {
		first.Value.wake()
	}
}

func (p *place) wake() {
	if p.front != nil {
		close(p.front)
		p.front = nil
	}
}
