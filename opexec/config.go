package opexec

import (
	"context"
	"log/slog"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/conf"
)

// Config tunes an [Executor]. Its zero value works.
type Config struct {
	// MaxRunning limits the operations that run at once, locks from TryLock
	// included. Default: no limit.
	MaxRunning int
	// MaxRunningPerNode is the same for each Key.Node. A key with no node counts
	// against none. Default: no limit.
	MaxRunningPerNode int
	// OperationTimeout ends an operation's context that long after it began to
	// run. It does not apply to TryLock. Default: none.
	OperationTimeout time.Duration

	// InitialBackoff is the wait after a first failure. It doubles with each
	// further one, up to MaxBackoff. Defaults: 500ms and 2m.
	InitialBackoff, MaxBackoff time.Duration
	// NoJitter stops each backoff from being shortened by up to a tenth.
	NoJitter bool
	// FailureExpiry is how long after the end of a backoff its failures are
	// remembered, if the operation is not tried again. Default: 10m.
	FailureExpiry time.Duration

	// Trace wraps each operation of Do and Start, as a span does. It gets the
	// operation's name and key, and the func that it returns gets the result.
	Trace func(ctx context.Context, name string, attrs ...slog.Attr) (context.Context, func(error))

	Clock  clock.Clock  // nil: the real one
	Logger *slog.Logger // nil: silent
	Hooks  Hooks
}

// Hooks report to metrics. Each is optional, and receives an operation's name.
// A hook's panic is logged, and changes no result.
type Hooks struct {
	// OnStart is called before an operation runs or TryLock returns a lock.
	// Only Do waits.
	OnStart func(name string, waited time.Duration)
	// OnFinish is called once for each OnStart, just before the key is released.
	OnFinish func(name string, took time.Duration, err error)
	// OnRefuse is called when Start or TryLock returns an error that matches
	// [ErrBusy] or [ErrBackoff].
	OnRefuse func(name string, err error)
}

func (c *Config) complete() error {
	check := conf.For("opexec: Config")
	check.Int("MaxRunning", &c.MaxRunning, 0)
	check.Int("MaxRunningPerNode", &c.MaxRunningPerNode, 0)
	check.Duration("OperationTimeout", &c.OperationTimeout, 0)
	check.Backoff(&c.InitialBackoff, &c.MaxBackoff, 500*time.Millisecond, 2*time.Minute)
	check.Duration("FailureExpiry", &c.FailureExpiry, 10*time.Minute)
	c.Clock, c.Logger = conf.Clock(c.Clock), conf.Logger(c.Logger)
	return check.Err()
}
