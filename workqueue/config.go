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

	// MaxOvertakes is how many times in a row higher priorities may pass the
	// oldest key. Default: 16.
	MaxOvertakes int
	// NoAging makes priorities strict, so that a low one can starve.
	NoAging bool

	Clock  clock.Clock  // nil: the real one
	Logger *slog.Logger // nil: silent
	Hooks  Hooks
}

// Failure is what [Config.Retry] decides on.
type Failure[K comparable] struct {
	Key K
	Err error
	// Attempts counts the failures in a row, from 1. A success, giving up, Forget
	// and Remove start it again.
	Attempts int
	// FirstAdded is when the key was queued for the first of those attempts.
	FirstAdded time.Time
}

func (c *Config[K]) complete() error {
	check := conf.For("workqueue: Config")
	check.Duration("FailureExpiry", &c.FailureExpiry, time.Hour)
	check.Int("MaxOvertakes", &c.MaxOvertakes, 16)
	c.Clock = conf.Clock(c.Clock)
	c.Logger = conf.Logger(c.Logger)
	if c.RateLimiter == nil {
		// Their defaults are valid.
		perKey, _ := NewExponential[K](ExponentialConfig{})
		overall, _ := NewTokenBucket[K](TokenBucketConfig{Clock: c.Clock})
		c.RateLimiter = MaxOf[K](perKey, overall)
	}
	return check.Err()
}
