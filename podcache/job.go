package podcache

import (
	"container/list"
	"iter"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/heap"
)

// job exists while its key is invalid, awaited or being loaded.
type job[K comparable] struct {
	key    K
	place  *list.Element
	load   *load[K] // in flight
	lane   *lane[K] // where it is queued
	item   heap.Item[*job[K]]
	timer  alarm.Slot
	rounds []*round

	failures int // in a row
	lastErr  error
	retryAt  time.Time
	hung     bool // the latest failure took SlowAfter or longer
}

// needs is why a key may have to be loaded.
type needs struct {
	invalid  bool
	awaited  bool
	awaitsAt time.Time // the earliest waiter's time
	urgent   bool      // and that has come
}

func (n needs) load() bool { return n.invalid || n.urgent }

func (r *Refresher[K, V]) needsOf(key K) (n needs) {
	if e := r.cache.entry(key); e != nil {
		n.invalid = e.invalid()
	}
	if w := r.cache.firstWaiter(key); w != nil {
		n.awaited, n.awaitsAt, n.urgent = true, w.t, !w.t.After(r.cache.clock.Now())
	}
	return n
}

// allJobs yields the jobs, oldest first. The loop may retire the one that it is at.
func (r *Refresher[K, V]) allJobs() iter.Seq[*job[K]] {
	return func(yield func(*job[K]) bool) {
		for el := r.jobOrder.Front(); el != nil; {
			next := el.Next()
			if !yield(el.Value.(*job[K])) {
				return
			}
			el = next
		}
	}
}

// replan brings key's job in line with the cache.
func (r *Refresher[K, V]) replan(key K) {
	j, ok := r.jobs.Get(key)
	if !ok {
		if n := r.needsOf(key); !n.invalid && !n.awaited {
			return
		}
		j = &job[K]{key: key}
		j.item.Value, j.place = j, r.jobOrder.PushBack(j)
		r.jobs.Set(key, j)
	}
	r.plan(j)
	r.dispatch()
}

// plan starts j, queues it, sets its timer or retires it.
func (r *Refresher[K, V]) plan(j *job[K]) {
	if j.load != nil {
		return // its end plans again
	}
	n := r.needsOf(j.key)
	if !n.load() {
		j.settle(nil, func(*round) bool { return true })
	}
	if !n.invalid {
		j.dequeue()
		j.failures, j.lastErr, j.retryAt = 0, nil, time.Time{}
	}
	if n.urgent && r.shift != nil {
		r.start(j, nil)
		return
	}

	now := r.cache.clock.Now()
	due := len(j.rounds) > 0 || !now.Before(j.retryAt)
	wake, timed := n.awaitsAt, n.awaited
	switch {
	case !n.invalid && !n.awaited:
		r.jobs.Delete(j.key)
		r.jobOrder.Remove(j.place)
	case !n.invalid || j.lane != nil:
	case j.failures == 0:
		r.queueIn(&r.usual, j, now)
	case due && j.hung:
		r.queueIn(&r.hung, j, now)
	case due: // changes go first, but not for ever
		r.queueIn(&r.usual, j, now.Add(r.cfg.MaxBackoff))
	case !timed || j.retryAt.Before(wake):
		wake, timed = j.retryAt, true
	}
	if !timed || r.shift == nil {
		j.timer.Stop()
		return
	}
	j.timer.Set(r.cache.clock, wake, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.replan(j.key)
	})
}
