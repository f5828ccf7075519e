package workqueue

import (
	"slices"
	"sync"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/backoff"
	"github.com/podrig/podrig/internal/conf"
)

// RateLimiter picks the delays of retries. It has to be safe for concurrent use.
// Every TypedRateLimiter of client-go is one, and the reverse.
type RateLimiter[K comparable] interface {
	// When counts a failure of key, and returns how long it has to wait.
	When(key K) time.Duration
	// Forget drops what is known of key.
	Forget(key K)
	// NumRequeues is the number of failures of key since the last Forget.
	NumRequeues(key K) int
}

// ExponentialConfig tunes an [Exponential]. Its zero value works.
type ExponentialConfig struct {
	// InitialBackoff is the wait after a first failure. It doubles with each
	// further one, up to MaxBackoff. Defaults: 5ms and 1000s.
	InitialBackoff, MaxBackoff time.Duration
}

// Exponential is a [RateLimiter] that doubles each key's delay, with no jitter.
type Exponential[K comparable] struct {
	policy backoff.Policy

	mu       sync.Mutex // guards failures
	failures map[K]int
}

// NewExponential returns an Exponential that knows of no failure.
func NewExponential[K comparable](cfg ExponentialConfig) (*Exponential[K], error) {
	check := conf.For("workqueue: ExponentialConfig")
	check.Backoff(&cfg.InitialBackoff, &cfg.MaxBackoff, 5*time.Millisecond, 1000*time.Second)
	if err := check.Err(); err != nil {
		return nil, err
	}
	policy := backoff.Policy{Initial: cfg.InitialBackoff, Max: cfg.MaxBackoff, NoJitter: true}
	return &Exponential[K]{policy: policy, failures: map[K]int{}}, nil
}

// When counts a failure of key, and returns its delay.
func (x *Exponential[K]) When(key K) time.Duration {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.failures[key]++
	return x.policy.Delay(x.failures[key])
}

// Forget drops the count of key.
func (x *Exponential[K]) Forget(key K) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.failures, key)
}

// NumRequeues returns the count of key.
func (x *Exponential[K]) NumRequeues(key K) int {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.failures[key]
}

// TokenBucketConfig tunes a [TokenBucket]. Its zero value works.
type TokenBucketConfig struct {
	// Interval is the time in which the bucket gains one token. Default: 100ms.
	Interval time.Duration
	// Burst is the number of tokens in a full bucket. Default: 100.
	Burst int
	Clock clock.Clock // nil: the real one
}

// TokenBucket is a [RateLimiter] that bounds the retries of all keys together.
type TokenBucket[K comparable] struct {
	clock    clock.Clock
	interval time.Duration
	fillTime time.Duration // from empty to full

	mu      sync.Mutex // guards emptyAt
	emptyAt time.Time  // the bucket has gained a token each interval since; later than now if in debt
}

// NewTokenBucket returns a full TokenBucket.
func NewTokenBucket[K comparable](cfg TokenBucketConfig) (*TokenBucket[K], error) {
	check := conf.For("workqueue: TokenBucketConfig")
	check.Duration("Interval", &cfg.Interval, 100*time.Millisecond)
	check.Int("Burst", &cfg.Burst, 100)
	if err := check.Err(); err != nil {
		return nil, err
	}
	fillTime := cfg.Interval * min(time.Duration(cfg.Burst), never/cfg.Interval)
	return &TokenBucket[K]{clock: conf.Clock(cfg.Clock), interval: cfg.Interval, fillTime: fillTime}, nil
}

// When takes a token, and returns how long it is until that token exists.
func (b *TokenBucket[K]) When(K) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := b.clock.Now()
	if full := now.Add(-b.fillTime); b.emptyAt.IsZero() || b.emptyAt.Before(full) {
		b.emptyAt = full
	}
	b.emptyAt = b.emptyAt.Add(b.interval)
	return max(b.emptyAt.Sub(now), 0)
}

// Forget does nothing.
func (*TokenBucket[K]) Forget(K) {}

// NumRequeues returns 0.
func (*TokenBucket[K]) NumRequeues(K) int { return 0 }

// MaxOf returns a RateLimiter that asks all of limiters, and gives the largest answer.
func MaxOf[K comparable](limiters ...RateLimiter[K]) RateLimiter[K] {
	return maxOf[K](slices.Clone(limiters))
}

type maxOf[K comparable] []RateLimiter[K]

func (m maxOf[K]) When(key K) (delay time.Duration) {
	for _, l := range m {
		delay = max(delay, l.When(key))
	}
	return delay
}

func (m maxOf[K]) Forget(key K) {
	for _, l := range m {
		l.Forget(key)
	}
}

func (m maxOf[K]) NumRequeues(key K) (n int) {
	for _, l := range m {
		n = max(n, l.NumRequeues(key))
	}
	return n
}
