package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/alarm"
)

// Tier is a group of keys that [Workers.Shutdown] ends together.
type Tier[K comparable, V any] struct {
	// Match picks the tier's keys among those that no earlier tier has. Nil picks all.
	Match func(key K, value V) bool
	// Grace is how long the tier may take. A key whose [Config.Grace] is shorter
	// gets that. Default: each key's own.
	Grace time.Duration
}

// Shutdown terminates every key with the cause [ErrShutdown], and returns nil once
// all have ended. If Run's context has ended already, as on a signal, Shutdown makes
// the handler's calls itself. Otherwise Run has to go on until Shutdown returns.
//
// The tiers go in order, and keys that match none go last. A tier begins when the
// keys of the one before have ended, or its grace period is over; until then its
// own keys are synced as usual. A key that was terminating already keeps its
// cause, and its deadline if that is earlier or it has no value to match.
//
// From the call on, and for good, no key is added, created again or synced for the
// first time. If ctx ends first, the tiers that have not begun are left running.
// Another Shutdown can end them, and gives an earlier tier only the time it has left.
func (w *Workers[K, V]) Shutdown(ctx context.Context, tiers ...Tier[K, V]) error {
	for i, tier := range tiers {
		if tier.Grace < 0 {
			return fmt.Errorf("lifecycle: the Grace of tier %d is %v; it must not be negative", i, tier.Grace)
		}
	}
	w.mu.Lock()
	w.shuttingDown = true //planted:shutdown-admits
	w.mu.Unlock()
	defer w.runAgain(ctx)()

	tiers = slices.Concat(tiers, []Tier[K, V]{{}})
	for i, members := range w.divide(tiers) {
		w.endTier(ctx, members, tiers[i].Grace)
		if ctx.Err() != nil {
			break
		}
	}
	return w.waitForAll(ctx)
}

// runAgain takes the place of a Run that has been told to end, until stop is called.
func (w *Workers[K, V]) runAgain(ctx context.Context) (stop func()) {
	w.mu.Lock()
	returned := w.returned
	told := returned != nil && (w.ctx == nil || w.ctx.Err() != nil)
	w.mu.Unlock()
	if !told || ctx.Err() != nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var run sync.WaitGroup
	run.Go(func() {
		select {
		case <-returned:
			_ = w.Run(ctx) // it fails only if another Run has begun
		case <-ctx.Done():
		}
	})
	return func() {
		cancel()
		run.Wait()
	}
}

// ShuttingDown reports whether Shutdown has been called.
func (w *Workers[K, V]) ShuttingDown() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.shuttingDown
}

// divide returns the keys of each tier. The last tier has to match all. A key with
// no value is in none, since it is terminating already.
func (w *Workers[K, V]) divide(tiers []Tier[K, V]) [][]*entry[K, V] {
	w.mu.Lock()
	entries := slices.DeleteFunc(w.oldestFirstLocked(), func(e *entry[K, V]) bool { return !e.hasValue })
	values := make([]V, len(entries))
	for i, e := range entries {
		values[i] = e.value
	}
	w.mu.Unlock()

	members := make([][]*entry[K, V], len(tiers))
	for i, e := range entries {
		t := slices.IndexFunc(tiers, func(tier Tier[K, V]) bool { return tier.Match == nil || tier.Match(e.key, values[i]) })
		members[t] = append(members[t], e)
	}
	return members
}

// endTier terminates entries, and waits until they have ended or the tier's time is up.
func (w *Workers[K, V]) endTier(ctx context.Context, entries []*entry[K, V], tierGrace time.Duration) {
	w.mu.Lock()
	now := w.cfg.Clock.Now()
	end := now
	for _, e := range entries {
		grace := e.grace
		if tierGrace > 0 && (grace > tierGrace || w.cfg.Grace == nil) {
			grace = tierGrace
		}
		w.terminateLocked(e, grace, ErrShutdown)
		// As with the deadline, another Shutdown can only bring this forward.
		if limit := now.Add(max(grace, tierGrace)); e.tierEnd.IsZero() || limit.Before(e.tierEnd) {
			e.tierEnd = limit
		}
		if e.tierEnd.After(end) {
			end = e.tierEnd
		}
	}
	w.mu.Unlock()

	ctx, cancel := alarm.WithDeadline(ctx, w.cfg.Clock, end)
	defer cancel()
	for _, e := range entries {
		if w.waitForEnd(ctx, e) != nil {
			return // waitForAll reports a key that never ends
		}
	}
}

// waitForAll loops because Terminate can still add a key, to clean it up.
func (w *Workers[K, V]) waitForAll(ctx context.Context) error {
	for {
		w.mu.Lock()
		entries := w.oldestFirstLocked()
		w.mu.Unlock()
		if len(entries) == 0 {
			return nil
		}
		for _, e := range entries {
			if err := w.waitForEnd(ctx, e); err != nil {
				w.mu.Lock()
				left := len(w.entries)
				w.mu.Unlock()
				return fmt.Errorf("%w (shutting down, keys left: %d)", err, left)
			}
		}
	}
}
