package reconcile

import (
	"log/slog"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/conf"
)

// Config tunes a [Reconciler]. Its zero value works.
type Config struct {
	// VerifyPeriod is the time from the end of one verification to the start of
	// the next. Default: 1m.
	VerifyPeriod time.Duration
	// NoVerify never lists, even if the driver can.
	NoVerify bool
	// DetachForeign detaches all that the driver lists and no user wants. Set it
	// only if every volume that the driver lists belongs to this program.
	DetachForeign bool

	// OnChange is called after an attachment's phase or error has changed, or the
	// attachment has gone; read it with [Reconciler.Get]. Run makes one call at a
	// time, and merges the changes of an attachment that happen meanwhile. A slow
	// OnChange delays no attach. Its panic is logged.
	OnChange func(volume, node string)

	Clock  clock.Clock  // nil: the real one
	Logger *slog.Logger // nil: silent
	Hooks  Hooks
}

// Hooks report to metrics. Each is optional. A hook's panic is logged, and
// changes no result.
type Hooks struct {
	// OnAttach is called when an attach succeeds. The time counts from when the
	// attachment was wanted or found missing, so it includes waiting and retries.
	OnAttach func(took time.Duration)
	// OnDetach is the same for a detach, from when the attachment was released
	// or found. It was forced if its node was out of service and still used it.
	OnDetach func(took time.Duration, forced bool)
}

func (c *Config) complete() error {
	check := conf.For("reconcile: Config")
	check.Optional("VerifyPeriod", &c.VerifyPeriod, time.Minute, c.NoVerify)
	c.Clock = conf.Clock(c.Clock)
	c.Logger = conf.Logger(c.Logger)
	return check.Err()
}
