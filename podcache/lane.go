package podcache

import (
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/heap"
)

// jamSpeedup is how much sooner than SlowAfter a load gives up its slot in a jam.
const jamSpeedup = 16

// lane is a queue for the slots of background loads.
//
// Once Parallelism loads have overrun, hangs have cost the queue SlowAfter, and
// the lane is jammed: loads overrun sooner, and each that does adds a slot. The
// slots double for as long as loads hang. Starting the whole queue at once would
// be simpler, but would flood the source for the sake of a few hung keys.
type lane[K comparable] struct {
	queue    heap.Heap[*job[K]]
	holders  heap.Heap[*load[K]] // of the slots, by when they began
	overruns int                 // loads that lost their slot since one was last to spare
	timer    alarm.Slot          // for the next overrun in a jam
}

// queueIn puts j in l, behind every job that is ranked at t or earlier.
func (r *Refresher[K, V]) queueIn(l *lane[K], j *job[K], t time.Time) {
	j.lane = l
	l.queue.Set(&j.item, r.cache.offset(t))
}

func (j *job[K]) dequeue() {
	if j.lane != nil {
		j.lane.queue.Remove(&j.item)
		j.lane = nil
	}
}

// dispatch takes the slots from loads that have overrun, and fills the free ones.
func (r *Refresher[K, V]) dispatch() {
	if r.shift != nil {
		r.advance(&r.usual)
		r.advance(&r.hung)
	}
}

func (r *Refresher[K, V]) advance(l *lane[K]) {
	for l.holders.Len() > 0 && !r.cache.clock.Now().Before(r.nextOverrun(l)) {
		oldest, _ := l.holders.Min()
		l.holders.Remove(oldest)
		l.overruns++
	}
	slots := r.cfg.Parallelism
	for l.queue.Len() > 0 && l.holders.Len() < max(slots, l.overruns) {
		first, _ := l.queue.Min()
		r.start(first.Value, l)
	}
	switch {
	case l.holders.Len() < slots:
		l.overruns = 0
	case l.queue.Len() == 0: // the added slots have done their job
		l.overruns = min(l.overruns, slots)
	}
	if l.overruns < slots {
		l.timer.Stop() // each load's own timer calls dispatch at SlowAfter
		return
	}
	l.timer.SetEarlier(r.cache.clock, r.nextOverrun(l), func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.dispatch()
	})
}

func (r *Refresher[K, V]) nextOverrun(l *lane[K]) time.Time {
	hold := r.cfg.SlowAfter
	if l.overruns >= r.cfg.Parallelism {
		hold /= jamSpeedup
	}
	oldest, _ := l.holders.Min()
	return oldest.Value.stamp.at.Add(hold)
}

// rest ends a jam, when loads stop.
func (l *lane[K]) rest() {
	l.overruns = 0
	l.timer.Stop()
}
