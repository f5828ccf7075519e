package workqueue

import (
	"log/slog"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/conf"
)

// Config tunes a [Queue]. Its zero value works.
type Config[K comparable] struct {
	// RateLimiter picks the delay of AddRateLimited. Default: as in client-go, the
	// larger of 5ms doubling to 1000s for each key, and 10 a second for all keys
	// with a burst of 100.
	RateLimiter RateLimiter[K]
	// Retry is what [Queue.Run] asks after a failure: it picks a delay, or returns
	// false to give the key up. Default: the RateLimiter's delay, for ever.
	Retry func(Failure[K]) (delay time.Duration, retry bool)

	// FailureExpiry is how long a key has to be neither queued, delayed nor in
	// work before the queue calls Forget for it. Default: 1h.
	FailureExpiry time.Duration
	// NoFailureExpiry keeps failure counts until Forget or Remove.
	NoFailureExpiry bool

	// MaxOvertakes is how many times in a row higher priorities may pass the
	// oldest key. Default: 16.
	MaxOvertakes int
	// NoAging makes priorities strict, so that a low one can starve.
	NoAging bool

	Clock  clock.Clock  // nil: the real one
	Logger *slog.Logger // nil: silent
	Hooks  Hooks
}

// Hooks report to metrics. Each is optional, and is named here with the metric of
// client-go that it feeds. The depth is OnAdd less OnGet and OnRemove, or
// [Counts.Queued]. See also [Queue.Unfinished].
//
// Hooks may call the queue, and their panics are logged. Since every method first
// carries out the delays that have ended, any of them may call OnAdd, or the
// limiter's Forget for a count that has expired.
type Hooks struct {
	// OnAdd is called when a key that was not queued is queued: adds_total.
	OnAdd func()
	// OnGet is called when a key is handed out: queue_duration_seconds.
	OnGet func(waited time.Duration)
	// OnDone is called when its work ends: work_duration_seconds.
	OnDone func(took time.Duration)
	// OnRemove is called when Remove drops a queued key.
	OnRemove func()
	// OnRetry is called for each delayed or rate-limited add: retries_total.
	OnRetry func()
}

func (c *Config[K]) complete() error {
	check := conf.For("workqueue: Config")
	check.Duration("FailureExpiry", &c.FailureExpiry, time.Hour)
	check.Int("MaxOvertakes", &c.MaxOvertakes, 16)
	c.Clock, c.Logger = conf.Clock(c.Clock), conf.Logger(c.Logger)
	if c.RateLimiter == nil {
		// Their defaults are valid.
		perKey, _ := NewExponential[K](ExponentialConfig{})
		overall, _ := NewTokenBucket[K](TokenBucketConfig{Clock: c.Clock})
		c.RateLimiter = MaxOf[K](perKey, overall)
	}
	return check.Err()
}
