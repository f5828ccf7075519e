package podcache

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/internal/overdue"
)

// ErrRunning is returned by a Run that overlaps another.
var ErrRunning = errors.New("podcache: already running")

// Source is where a Refresher reads. Its methods must honour their context.
// Calls of Changed never overlap, nor do loads of one key.
type Source[K comparable, V any] interface {
	// Changed returns every key that may differ from its stored value, new and
	// vanished ones too. It must compare with the cache, not with its own last
	// answer: a key may have been loaded, and changed back, in between.
	Changed(ctx context.Context) ([]K, error)
	// Load reads one key afresh. ErrNotFound deletes it. After another error, the load is
	// retried; for a key that has no value, only as long as Changed names it.
	Load(ctx context.Context, key K) (V, error)
}

// Refresher keeps a Cache in step with a Source. It is safe for concurrent use.
type Refresher[K comparable, V any] struct {
	cache   *Cache[K, V]
	source  Source[K, V]
	cfg     RefreshConfig
	loader  *loader[K, V]
	wake    chan struct{} // tells Run to see again whether a refresh is due
	turn    chan struct{} // full during a refresh, so that no two overlap
	running atomic.Bool

	// cache.mu guards the fields below.
	period          time.Duration
	lastStart       time.Time // of Run's latest refresh; zero makes the next one due
	refreshingSince time.Time // zero unless Changed is in progress
	failure         failure   // of Changed
}

// NewRefresher returns the refresher of c. A cache can have only one.
func NewRefresher[K comparable, V any](c *Cache[K, V], s Source[K, V], cfg RefreshConfig) (*Refresher[K, V], error) {
	if c == nil || s == nil {
		return nil, errors.New("podcache: NewRefresher needs a Cache and a Source")
	}
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	l := &loader[K, V]{cache: c, load: s.Load, cfg: cfg, jobs: map[K]*job[K]{}, firstBatch: newBatch[K]()}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.onKeyChange != nil {
		return nil, errors.New("podcache: the Cache already has a Refresher")
	}
	c.onKeyChange = l.updateLocked
	for key := range c.store.records.all {
		l.updateLocked(key)
	}
	for key := range c.waiters.byKey {
		l.updateLocked(key)
	}
	return &Refresher[K, V]{
		cache:  c,
		source: s,
		cfg:    cfg,
		loader: l,
		wake:   make(chan struct{}, 1),
		turn:   make(chan struct{}, 1),
		period: cfg.Period,
	}, nil
}

// Run refreshes at once and then each period, and loads keys as they are needed.
// It returns nil when ctx has ended and so have its loads. It may be called again.
func (r *Refresher[K, V]) Run(ctx context.Context) error {
	if !r.running.CompareAndSwap(false, true) {
		return ErrRunning
	}
	defer r.running.Store(false)
	r.loader.join(ctx)
	defer r.loader.leave()

	r.RefreshAll()
	for ctx.Err() == nil {
		r.refreshOrSleep(ctx)
	}
	return nil
}

// refreshOrSleep refreshes if that is due, and otherwise sleeps until it may be.
func (r *Refresher[K, V]) refreshOrSleep(ctx context.Context) {
	r.cache.mu.Lock()
	now := r.cache.clock.Now()
	next := earlier(r.lastStart.Add(r.period), r.failure.retryAt)
	if !now.Before(next) {
		r.lastStart = now
		r.cache.mu.Unlock()
		_ = r.refresh(ctx, nil) // it has logged a failure, and set a retry
		return
	}
	r.cache.mu.Unlock()

	defer alarm.At(r.cache.clock, next, r.wakeRun).Stop()
	select {
	case <-r.wake:
	case <-ctx.Done():
	}
}

func (r *Refresher[K, V]) wakeRun() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// SetPeriod changes the period at once: the next refresh is due d after the
// start of the last one.
func (r *Refresher[K, V]) SetPeriod(d time.Duration) error {
	if d <= 0 {
		return fmt.Errorf("podcache: the period is %v; it must be positive", d)
	}
	r.cache.mu.Lock()
	defer r.cache.mu.Unlock()
	r.period = d
	r.wakeRun()
	return nil
}

// Refresh invalidates key, so that a load of it begins after this call. It
// never blocks and is never dropped, but a failing key sits out its backoff.
func (r *Refresher[K, V]) Refresh(key K) {
	r.cache.mu.Lock()
	defer r.cache.mu.Unlock()
	r.cache.invalidateLocked(key, r.cache.stamps.next())
}

// RefreshAll has Run begin a refresh after this call, without waiting for the
// period. It never blocks, and calls that come together share one refresh.
func (r *Refresher[K, V]) RefreshAll() {
	r.cache.mu.Lock()
	defer r.cache.mu.Unlock()
	r.lastStart = time.Time{}
	r.wakeRun()
}

// Step does one whole refresh, with or without Run. It returns when each key
// that needed a load has had one, backoff or not, and OnStore has seen it. The
// error is that of Changed, or those of the loads, joined.
func (r *Refresher[K, V]) Step(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("podcache: refresh: %w", err)
	}
	b := newBatch[K]()
	if err := r.refresh(ctx, b); err != nil {
		return err
	}
	r.loader.join(ctx)
	defer r.loader.leave()

	if err := r.loader.await(ctx, b); err != nil {
		r.cache.mu.Lock()
		defer r.cache.mu.Unlock()
		b.place.Remove()
		return err
	}
	return errors.Join(b.errs...)
}

// WaitForSync returns nil once a refresh has succeeded and each of its loads
// has been stored, has failed or is stuck. From then on it never blocks.
func (r *Refresher[K, V]) WaitForSync(ctx context.Context) error {
	err := r.loader.await(ctx, r.loader.firstBatch)
	r.cache.mu.Lock()
	lastErr := r.failure.err
	r.cache.mu.Unlock()
	if err != nil && lastErr != nil {
		return fmt.Errorf("%w; the latest refresh failed: %w", err, lastErr)
	}
	return err
}

// refresh calls Changed and applies its answer. If that succeeds and b is not
// nil, b then awaits the loads that are left to do.
func (r *Refresher[K, V]) refresh(ctx context.Context, b *batch[K]) error {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return fmt.Errorf("podcache: waiting for the refresh in progress: %w", ctx.Err())
	}

	r.cache.mu.Lock()
	began := r.cache.stamps.next()
	r.refreshingSince = began.at
	callCtx, cancel := alarm.WithTimeout(ctx, r.cache.clock, r.cfg.ChangedTimeout)
	r.cache.mu.Unlock()

	var changed []K
	err := guard.Call(func() (err error) {
		defer overdue.Watch(r.cache.clock, r.cfg.Logger, "Changed", r.cfg.ChangedTimeout).End()
		changed, err = r.source.Changed(callCtx)
		return bounded.Error(err, maxErrorBytes)
	})
	cancel()
	ended := r.cache.clock.Now()
	interrupted := err != nil && ctx.Err() != nil

	r.cache.mu.Lock()
	r.refreshingSince = time.Time{}
	switch {
	case err == nil:
		r.failure = failure{}
		r.applyLocked(changed, began, b)
	case !interrupted:
		changed = nil
		r.failure = r.failure.next(err, ended, r.cfg.backoff())
		r.wakeRun()
	}
	r.cache.mu.Unlock()

	if interrupted {
		return fmt.Errorf("podcache: waiting for Changed: %w", ctx.Err())
	}
	if hook := r.cfg.Hooks.OnRefresh; hook != nil {
		guard.Hook(r.cfg.Logger, "OnRefresh", func() { hook(ended.Sub(began.at), len(changed), err) })
	}
	if err != nil {
		r.cfg.Logger.Warn("refresh failed", "err", err)
		return fmt.Errorf("podcache: refresh: %w", err)
	}
	return nil
}

// applyLocked takes in the answer of the Changed that began at s.
func (r *Refresher[K, V]) applyLocked(changed []K, s Stamp, b *batch[K]) {
	for _, key := range changed {
		r.cache.invalidateLocked(key, s)
	}
	r.cache.updateTimeLocked(s)
	r.loader.forgetMissingLocked(s)
	if r.loader.firstBatch.refresh == 0 {
		r.loader.beginBatchLocked(r.loader.firstBatch, s)
	}
	if b != nil {
		r.loader.beginBatchLocked(b, s)
	}
}
