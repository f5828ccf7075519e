package lifecycle

import (
	"context"
	"log/slog"
	"reflect"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/conf"
)

// defaultGrace is that of a pod which does not state one.
const defaultGrace = 30 * time.Second

// Config tunes [Workers]. Its zero value works.
type Config[K comparable, V any] struct {
	// ExclusiveName returns the name that a key has to hold before it is synced,
	// or "" for none. A key keeps the name that it got until it ends, whatever
	// later values say. Default: no names.
	ExclusiveName func(key K, value V) string
	// Grace returns a key's own grace period, which Replace and Shutdown give it.
	// Default: 30s, or in Shutdown that of the key's tier.
	Grace func(key K, value V) time.Duration
	// Equal tells Replace whether a key's value is as it was. Default: reflect.DeepEqual.
	Equal func(a, b V) bool

	// ResyncPeriod is the wait after a Sync that succeeded. Default: 1m.
	ResyncPeriod time.Duration
	// InitialBackoff is the wait after a first failure. It doubles with each
	// further one, up to MaxBackoff, but never skips a termination deadline.
	// Defaults: 500ms and 30s.
	InitialBackoff, MaxBackoff time.Duration
	// NoJitter stops backoffs and resyncs from being shortened by up to a tenth.
	NoJitter bool

	Clock  clock.Clock  // nil: the real one
	Logger *slog.Logger // nil: silent
	Hooks  Hooks
	// Trace is called before each call of the handler, with a name such as
	// "lifecycle.Sync" and the attribute "key". The handler gets the context that it
	// returns, and the function gets the handler's error. Default: no tracing.
	Trace func(ctx context.Context, name string, attrs ...slog.Attr) (context.Context, func(error))
}

// Hooks report to metrics. Each is optional, and its panics are logged.
type Hooks struct {
	// OnStart is called before each call of the handler.
	OnStart func(phase Phase)
	// OnFinish is called after it. For a call that was cancelled, err is the
	// cause, such as [ErrSuperseded].
	OnFinish func(phase Phase, took time.Duration, err error)
}

func (c *Config[K, V]) complete() error {
	check := conf.For("lifecycle: Config")
	check.Duration("ResyncPeriod", &c.ResyncPeriod, time.Minute)
	check.Backoff(&c.InitialBackoff, &c.MaxBackoff, 500*time.Millisecond, 30*time.Second)
	if c.Equal == nil {
		c.Equal = func(a, b V) bool { return reflect.DeepEqual(a, b) }
	}
	c.Clock = conf.Clock(c.Clock)
	c.Logger = conf.Logger(c.Logger)
	return check.Err()
}
