package podcache

import (
	"context"
	"fmt"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
)

// refresh calls Changed and applies the answer. If that succeeds, it calls
// applied, if any, before it unlocks.
func (r *Refresher[K, V]) refresh(ctx context.Context, applied func(Stamp)) error {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return fmt.Errorf("podcache: waiting for the refresh in progress: %w", ctx.Err())
	}

	r.mu.Lock()
	s := r.cache.begin()
	r.refreshing = s.at
	callCtx, cancel := alarm.WithLimit(ctx, r.cache.clock, r.cfg.ChangedTimeout)
	r.mu.Unlock()
	var keys []K
	err := guard.Call(func() (err error) {
		keys, err = r.source.Changed(callCtx)
		return err
	})
	cancel()
	took := r.cache.clock.Since(s.at)
	interrupted := err != nil && ctx.Err() != nil

	r.mu.Lock()
	r.refreshing = time.Time{}
	switch {
	case err == nil:
		r.failures, r.lastErr, r.retryAt = 0, nil, time.Time{}
		r.apply(keys, s)
		if applied != nil {
			applied(s)
		}
	case !interrupted:
		keys = nil
		r.failures++
		r.lastErr, r.retryAt = err, r.cache.clock.Now().Add(r.backoff.Delay(r.failures))
	}
	r.armRefresh()
	r.mu.Unlock()

	if interrupted {
		return fmt.Errorf("podcache: waiting for Changed: %w", ctx.Err())
	}
	if hook := r.cfg.Hooks.OnRefresh; hook != nil {
		r.logPanic(guard.Call(func() error { hook(took, len(keys), err); return nil }))
	}
	if err != nil {
		r.cfg.Logger.Warn("refresh failed", "error", err)
		return fmt.Errorf("podcache: refresh: %w", err)
	}
	return nil
}

// apply takes in the answer of a Changed that began at s.
func (r *Refresher[K, V]) apply(changed []K, s Stamp) {
	c := r.cache
	for _, key := range changed {
		c.invalidate(key, s)
	}
	c.updateTime(s)
	for j := range r.allJobs() {
		// Changed did not name it, so it does not exist. Left alone, a key
		// that the source rejects would be retried for ever.
		if rec := c.current(j.key); j.failures > 0 && !rec.present && max(rec.needs, rec.stored) < s.seq {
			c.store(j.key, rec.value, false, s)
			r.replan(j.key)
		}
	}
	for _, key := range changed {
		r.replan(key)
	}
	if r.synced.after == 0 {
		r.begin(r.synced, s)
	}
}

func (r *Refresher[K, V]) logPanic(err error) {
	if err != nil {
		r.cfg.Logger.Error("callback did not return", "error", err)
	}
}
