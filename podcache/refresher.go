package podcache

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/backoff"
	"github.com/podrig/podrig/internal/table"
)

// Source is where a Refresher reads. Its methods must honour their context.
// Calls of Changed never overlap, nor do loads of one key.
type Source[K comparable, V any] interface {
	// Changed returns every key that may differ from its stored value, new and
	// vanished ones too. It must compare with the cache, not with its own last
	// answer: a key may have been loaded, and changed back, in between.
	Changed(ctx context.Context) ([]K, error)
	// Load reads one key afresh. ErrNotFound deletes it.
	Load(ctx context.Context, key K) (V, error)
}

// Refresher keeps a Cache in step with a Source. It is safe for concurrent use.
type Refresher[K comparable, V any] struct {
	cache   *Cache[K, V]
	source  Source[K, V]
	cfg     RefreshConfig // Period is guarded by mu
	backoff backoff.Policy
	wake    chan struct{} // tells Run to see whether a refresh is due
	turn    chan struct{} // full while Changed runs
	synced  *round

	mu      *sync.Mutex // the cache's, so that a key's state and its job change together
	running bool
	shift   *shift // nil when neither Run nor Step is loading

	asked      bool      // by RefreshAll
	lastStart  time.Time // of Run's latest refresh
	refreshing time.Time // when the Changed in progress began
	failures   int       // of Changed, in a row
	lastErr    error
	retryAt    time.Time
	timer      alarm.Slot

	jobs     table.Map[K, *job[K]]
	jobOrder list.List
	usual    lane[K]
	hung     lane[K] // for the retries of loads that got stuck
}

// NewRefresher returns the refresher of c. A cache can have only one.
func NewRefresher[K comparable, V any](c *Cache[K, V], s Source[K, V], cfg RefreshConfig) (*Refresher[K, V], error) {
	if c == nil || s == nil {
		return nil, errors.New("podcache: NewRefresher needs a Cache and a Source")
	}
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	r := &Refresher[K, V]{
		cache: c, source: s, cfg: cfg, mu: &c.mu,
		backoff: backoff.Policy{Initial: cfg.InitialBackoff, Max: cfg.MaxBackoff, NoJitter: cfg.NoJitter},
		wake:    make(chan struct{}, 1),
		turn:    make(chan struct{}, 1),
		synced:  &round{done: make(chan struct{})},
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.replan != nil {
		return nil, errors.New("podcache: the Cache already has a Refresher")
	}
	c.replan = r.replan
	for _, e := range c.entries.order {
		if e != nil {
			r.replan(e.key)
		}
	}
	for key := range c.waitersOf.All() {
		r.replan(key)
	}
	return r, nil
}

// Run refreshes at once and then each period, and loads keys as they are needed.
// It returns nil when ctx has ended and so have its loads. It may be called again.
func (r *Refresher[K, V]) Run(ctx context.Context) error {
	r.mu.Lock()
	if r.running {
		r.mu.Unlock()
		return ErrRunning
	}
	r.running, r.asked = true, true
	sh := r.join(ctx)
	r.mu.Unlock()
	defer func() {
		r.leave(sh)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.running = false
		r.timer.Stop()
	}()

	for ctx.Err() == nil {
		if r.claimRefresh() {
			_ = r.refresh(ctx, nil) // it has logged a failure, and set a retry
			continue
		}
		select {
		case <-r.wake:
		case <-ctx.Done():
		}
	}
	return nil
}

// SetPeriod changes the period at once: the next refresh is due d after the
// start of the last one.
func (r *Refresher[K, V]) SetPeriod(d time.Duration) error {
	if d <= 0 {
		return fmt.Errorf("podcache: the period is %v; it must be positive", d)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cfg.Period = d
	r.armRefresh()
	return nil
}

// Refresh invalidates key, so that a load of it begins after this call. It
// never blocks and is never dropped, but a failing key sits out its backoff.
func (r *Refresher[K, V]) Refresh(key K) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cache.invalidate(key, r.cache.begin())
	r.replan(key)
}

// RefreshAll has Run begin a refresh after this call, without waiting for the
// period. It never blocks, and calls that come together share one refresh.
func (r *Refresher[K, V]) RefreshAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.asked = true
	r.wakeRun()
}

func (r *Refresher[K, V]) wakeRun() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// claimRefresh reports whether a refresh is due, and arms the timer for the next.
func (r *Refresher[K, V]) claimRefresh() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.cache.clock.Now()
	due := r.asked || !now.Before(r.nextRefresh())
	if due {
		r.asked, r.lastStart, r.retryAt = false, now, time.Time{}
	}
	r.armRefresh()
	return due
}

func (r *Refresher[K, V]) nextRefresh() time.Time {
	next := r.lastStart.Add(r.cfg.Period)
	if !r.retryAt.IsZero() && r.retryAt.Before(next) {
		return r.retryAt
	}
	return next
}

func (r *Refresher[K, V]) armRefresh() {
	if r.running {
		r.timer.Set(r.cache.clock, r.nextRefresh(), r.wakeRun)
	}
}
