package attach

import (
	"context"
	"log/slog"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/opexec"
)

// Config tunes an [Attacher]. Its zero value works.
type Config struct {
	// Executor runs the driver's calls, as operations named "attach" and
	// "detach". Give one to set backoff and limits, or to keep your own
	// operations, such as a resize, from overlapping those calls. Default: one
	// with this Clock, and otherwise its own defaults.
	Executor *opexec.Executor

	// CallTimeout bounds each call of the driver. Default: 2m.
	CallTimeout time.Duration

	// Trace wraps each call of the driver, as a span does. It gets "attach",
	// "detach" or "list", and the func that it returns gets the result.
	Trace func(ctx context.Context, name string, attrs ...slog.Attr) (context.Context, func(error))

	Clock  clock.Clock  // nil: the real one
	Logger *slog.Logger // nil: silent
	Hooks  Hooks
}

// Hooks report to metrics. Each is optional. A hook's panic is logged, and
// changes no result.
type Hooks struct {
	// OnCall is called after each call of the driver. The name is "attach",
	// "detach" or "list".
	OnCall func(name string, took time.Duration, err error)
	// OnConflict is called with the mode of each request that is refused.
	OnConflict func(mode Mode)
	// OnMismatch is called for each mismatch that Verify returns.
	OnMismatch func(kind MismatchKind)
	// OnForceDetach is called when ForceDetach drops a holder.
	OnForceDetach func()
}

func (c *Config) complete() error {
	check := conf.For("attach: Config")
	check.Duration("CallTimeout", &c.CallTimeout, 2*time.Minute)
	c.Clock, c.Logger = conf.Clock(c.Clock), conf.Logger(c.Logger)
	err := check.Err()
	if err == nil && c.Executor == nil {
		c.Executor, err = opexec.New(opexec.Config{Clock: c.Clock})
	}
	return err
}
