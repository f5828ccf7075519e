package workqueue

import (
	"time"

	"github.com/podrig/podrig/internal/guard"
)

// owed is the user code that work under the lock has left for unlock to call.
type owed[K comparable] struct {
	any           bool
	adds, retries int
	removed, done bool
	took          time.Duration
	forget        []K
}

func (q *Queue[K]) oweRetry() {
	if q.cfg.Hooks.OnRetry != nil {
		q.owed.any = true
		q.owed.retries++
	}
}

func (q *Queue[K]) oweForget(key K) {
	q.owed.any, q.owed.forget = true, append(q.owed.forget, key)
}

func (q *Queue[K]) unlockAndPay() {
	o, hooks := q.owed, &q.cfg.Hooks
	q.owed = owed[K]{}
	q.mu.Unlock()
	for _, key := range o.forget {
		q.shielded(func() { q.cfg.RateLimiter.Forget(key) })
	}
	if o.done {
		q.shielded(func() { hooks.OnDone(o.took) })
	}
	for range o.retries {
		q.shielded(hooks.OnRetry)
	}
	for range o.adds {
		q.shielded(hooks.OnAdd)
	}
	if o.removed {
		q.shielded(hooks.OnRemove)
	}
}

// shielded logs a panic in f. What is owed may concern another key than the
// caller's, or come due on a goroutine of ours, so nobody could handle it.
func (q *Queue[K]) shielded(f func()) {
	guard.Run(func() error { f(); return nil }, func(err error) {
		if err != nil {
			q.cfg.Logger.Error("callback failed", "error", err)
		}
	})
}
