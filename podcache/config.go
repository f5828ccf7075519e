package podcache

import (
	"log/slog"
	"time"

	"github.com/podrig/podrig/internal/backoff"
	"github.com/podrig/podrig/internal/conf"
)

// RefreshConfig configures a Refresher, which runs on its cache's clock.
type RefreshConfig struct {
	// Period is the time from the start of one refresh to the next. Default 1s.
	Period time.Duration
	// Parallelism is the most background loads at once, not counting those that
	// are stuck. Default 16.
	Parallelism int
	// SlowAfter is how long a load runs before it counts as stuck. Default 1s,
	// and at most LoadTimeout.
	SlowAfter time.Duration

	// ChangedTimeout limits each call of Changed. Default 1m.
	ChangedTimeout time.Duration
	// LoadTimeout limits each call of Load. Default 30s.
	LoadTimeout time.Duration

	// InitialBackoff is the wait after a failed Load or Changed, default 100ms.
	// It doubles up to MaxBackoff, default 10s, but Changed is still called
	// each Period. Jitter takes up to a tenth off.
	InitialBackoff time.Duration
	MaxBackoff     time.Duration
	NoJitter       bool

	Logger *slog.Logger
	Hooks  Hooks
}

// Hooks are optional, and for metrics. A call that is cut short because the
// Refresher stops is not reported. A hook may use the cache, but must not wait
// for a refresh or a load: the one that it reports ends only when it returns.
type Hooks struct {
	// OnRefresh follows each call of Changed, with the number of keys it named.
	OnRefresh func(took time.Duration, changed int, err error)
	// OnLoad follows each call of Load. ErrNotFound counts as success.
	OnLoad func(took time.Duration, err error)
}

func (cfg *RefreshConfig) complete() error {
	check := conf.For("podcache: RefreshConfig")
	check.Duration("Period", &cfg.Period, time.Second)
	check.Int("Parallelism", &cfg.Parallelism, 16)
	check.Duration("SlowAfter", &cfg.SlowAfter, time.Second)
	check.Duration("ChangedTimeout", &cfg.ChangedTimeout, time.Minute)
	check.Duration("LoadTimeout", &cfg.LoadTimeout, 30*time.Second)
	cfg.SlowAfter = min(cfg.SlowAfter, cfg.LoadTimeout)
	check.Backoff(&cfg.InitialBackoff, &cfg.MaxBackoff, 100*time.Millisecond, 10*time.Second)
	cfg.Logger = conf.Logger(cfg.Logger)
	return check.Err()
}

func (cfg *RefreshConfig) backoff() backoff.Policy {
	return backoff.Policy{Initial: cfg.InitialBackoff, Max: cfg.MaxBackoff, NoJitter: cfg.NoJitter}
}
