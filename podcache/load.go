package podcache

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/internal/heap"
)

// shift is a stretch of time in which loads may run. Run and any number of
// Steps share one, and the last to leave ends it.
type shift struct {
	ctx    context.Context
	cancel context.CancelFunc
	users  int
	loads  sync.WaitGroup
}

func (r *Refresher[K, V]) join(ctx context.Context) *shift {
	if r.shift == nil {
		r.shift = new(shift)
		r.shift.ctx, r.shift.cancel = context.WithCancel(context.WithoutCancel(ctx))
		for j := range r.allJobs() {
			r.plan(j)
		}
		r.dispatch()
	}
	r.shift.users++
	return r.shift
}

// leave is called without the lock.
func (r *Refresher[K, V]) leave(sh *shift) {
	r.mu.Lock()
	if sh.users--; sh.users > 0 {
		r.mu.Unlock()
		return
	}
	r.shift = nil
	for j := range r.allJobs() {
		j.timer.Stop()
	}
	r.usual.rest()
	r.hung.rest()
	r.mu.Unlock()
	sh.cancel()
	sh.loads.Wait()
}

// load is one call of Load, and the callbacks that follow it.
type load[K comparable] struct {
	stamp  Stamp
	lane   *lane[K]            // nil for a waiter's load
	slot   heap.Item[*load[K]] // queued while it holds one of the lane's slots
	slow   *alarm.Timer
	stuck  bool
	stored bool
}

func (r *Refresher[K, V]) start(j *job[K], from *lane[K]) {
	j.dequeue()
	j.timer.Stop()
	l, sh := &load[K]{stamp: r.cache.begin(), lane: from}, r.shift
	j.load, l.slot.Value = l, l
	if from != nil {
		from.holders.Set(&l.slot, r.cache.offset(l.stamp.at))
	}
	l.slow = alarm.At(r.cache.clock, l.stamp.at.Add(r.cfg.SlowAfter), func() { r.markStuck(j, l) })
	ctx, cancel := alarm.WithLimit(sh.ctx, r.cache.clock, r.cfg.LoadTimeout)
	sh.loads.Go(func() {
		var value V
		guard.Run(func() (err error) {
			value, err = r.source.Load(ctx, j.key)
			return err
		}, func(err error) {
			cancel()
			r.finish(j, l, value, err, sh.ctx.Err() != nil)
		})
	})
}

func (r *Refresher[K, V]) markStuck(j *job[K], l *load[K]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if j.load != l {
		return
	}
	l.stuck = true
	j.settle(nil, func(rd *round) bool { return rd == r.synced })
	r.dispatch()
}

// finish takes in what Load returned. The job stays in flight through the
// callbacks, so that a Step does not return before them.
func (r *Refresher[K, V]) finish(j *job[K], l *load[K], value V, err error, stopping bool) {
	c := r.cache
	took := c.clock.Since(l.stamp.at)
	present := err == nil
	if !present {
		var none V
		value = none
	}
	if panicked := (*PanicError)(nil); errors.Is(err, ErrNotFound) && !errors.As(err, &panicked) {
		err = nil
	}
	if err != nil && stopping {
		r.end(j, func(*round) bool { return false }, nil)
		return
	}

	var failure error
	report := false
	if err != nil {
		failure = fmt.Errorf("podcache: load %v: %w", j.key, err)
	}
	r.mu.Lock()
	if err == nil {
		j.failures, j.lastErr = 0, nil
		l.stored, report = c.store(j.key, value, present, l.stamp)
	} else {
		j.failures++
		j.lastErr, j.retryAt = err, c.clock.Now().Add(r.backoff.Delay(j.failures))
		j.hung = took >= r.cfg.SlowAfter
		// A retry is no news of the key, so it does not outdate a Changed in progress.
		if !r.needsOf(j.key).invalid {
			c.invalidate(j.key, l.stamp)
		}
		c.release(j.key, l.stamp, value, failure)
	}
	r.mu.Unlock()

	guard.Run(func() error {
		if report {
			c.report(j.key)
		}
		if err != nil {
			r.cfg.Logger.Warn("load failed", "key", j.key, "error", err)
		}
		if hook := r.cfg.Hooks.OnLoad; hook != nil {
			hook(took, err)
		}
		return nil
	}, func(panicked error) {
		r.end(j, func(rd *round) bool { return rd.after < l.stamp.seq }, failure)
		r.logPanic(panicked)
	})
}

// end frees j for its next load, and gives err to the rounds that this one served.
func (r *Refresher[K, V]) end(j *job[K], served func(*round) bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	j.load.slow.Stop()
	if l := j.load; l.slot.Queued() {
		l.lane.holders.Remove(&l.slot)
		if r.cache.clock.Since(l.stamp.at) >= r.cfg.SlowAfter { // it ended before its timer was seen
			l.lane.overruns++
		}
	}
	j.load = nil
	j.settle(err, served)
	r.plan(j)
	r.dispatch()
}
