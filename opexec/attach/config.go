package attach

import (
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
	// with this Clock and Logger, and otherwise its own defaults.
	Executor *opexec.Executor

	// CallTimeout bounds each call of the driver. Default: 2m.
	CallTimeout time.Duration
	// NoCallTimeout leaves that to the caller's context.
	NoCallTimeout bool

	// ForgetForeignAfter drops a foreign holder once this many listings in a row
	// have left its volume out. That is the only sign of a deleted volume, and of a
	// detach if the driver lists only what is attached. A paged listing can skip a
	// volume, so allow a few. Default: never.
	ForgetForeignAfter int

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
	check.Optional("CallTimeout", &c.CallTimeout, 2*time.Minute, c.NoCallTimeout)
	check.Int("ForgetForeignAfter", &c.ForgetForeignAfter, 0)
	c.Clock, c.Logger = conf.Clock(c.Clock), conf.Logger(c.Logger)
	err := check.Err()
	if err == nil && c.Executor == nil {
		c.Executor, err = opexec.New(opexec.Config{Clock: c.Clock, Logger: c.Logger})
	}
	return err
}
