package pleg

import (
	"log/slog"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/internal/guard"
)

// Config configures a Generator.
type Config struct {
	// RelistPeriod is the time from the start of one list to the next. Default 1s.
	RelistPeriod time.Duration
	// UnhealthyAfter is how long List may go without success. Default 3m.
	UnhealthyAfter time.Duration

	// Parallelism is the most inspects at once, not counting those that are stuck
	// or that a GetNewerThan waits for. Default 16. So if that many hang, the next
	// ones start after SlowAfter.
	Parallelism int
	// SlowAfter is how long an inspect runs before it counts as stuck. Default
	// 1s, and at most InspectTimeout.
	SlowAfter time.Duration

	// ListTimeout limits each call of List. Default 1m.
	ListTimeout time.Duration
	// InspectTimeout limits each call of Inspect. Default 30s.
	InspectTimeout time.Duration

	// InitialBackoff is the wait after a failed List, Inspect or Watch, default
	// 100ms. It doubles up to MaxBackoff, default 10s, but List is still called
	// each period. Jitter takes up to a tenth off.
	InitialBackoff time.Duration
	MaxBackoff     time.Duration
	NoJitter       bool

	// Buffer is how many events each subscriber may fall behind before they
	// coalesce. Default 4096.
	Buffer int

	Clock  clock.Clock
	Logger *slog.Logger
	Hooks  Hooks
}

// Hooks are optional, and for metrics. A hook may use the Generator, but must not
// wait for a list or an inspect: the one that it reports ends only when it returns.
type Hooks struct {
	// OnRelist follows each list, with the number of pods that it found changed.
	OnRelist func(took time.Duration, changed int, err error)
	// OnInspect follows each inspect. One that gave a [PartialError] counts as success.
	OnInspect func(took time.Duration, err error)
	// OnEvent follows each event, once however many subscribers there are.
	OnEvent func(Event)
	// OnOverflow says that a subscriber's events became PodChanged or Resync.
	OnOverflow func(into EventType)
	// OnStream says that the Watcher's stream came up, or went down again. To list less
	// often while it is up, call [Generator.SetRelistPeriod] here.
	OnStream func(up bool)
}

// callHook calls hook, if it is set, once for each argument.
func callHook[T any](logger *slog.Logger, name string, hook func(T), args ...T) {
	if hook == nil {
		return
	}
	for _, arg := range args {
		guard.Hook(logger, name, func() { hook(arg) })
	}
}

func (cfg *Config) complete() error {
	check := conf.For("pleg: Config")
	check.Duration("RelistPeriod", &cfg.RelistPeriod, time.Second)
	check.Duration("UnhealthyAfter", &cfg.UnhealthyAfter, 3*time.Minute)
	check.Int("Parallelism", &cfg.Parallelism, 16)
	check.Duration("SlowAfter", &cfg.SlowAfter, time.Second)
	check.Duration("ListTimeout", &cfg.ListTimeout, time.Minute)
	check.Duration("InspectTimeout", &cfg.InspectTimeout, 30*time.Second)
	check.Backoff(&cfg.InitialBackoff, &cfg.MaxBackoff, 100*time.Millisecond, 10*time.Second)
	check.Int("Buffer", &cfg.Buffer, 4096)
	cfg.Clock = conf.Clock(cfg.Clock)
	cfg.Logger = conf.Logger(cfg.Logger)
	return check.Err()
}
