package probe

import (
	"log/slog"
	"time"

	"github.com/benbjohnson/clock"
)

// Config tunes a [Prober]. Its zero value works.
type Config struct {
	// NoJitter checks an instance whose first check is overdue at once. By default
	// that check comes at a random point of a period if the instance had started
	// before, so that an agent which restarts does not run every check together.
	NoJitter bool

	Clock  clock.Clock  // nil: the real one
	Logger *slog.Logger // nil: silent
	Hooks  Hooks
}

// Hooks report to metrics. Each is optional, and its panics are logged.
type Hooks struct {
	// OnCheck is called after each check that was not cancelled. The error of one
	// that could not be run wraps [ErrNotRun].
	OnCheck func(kind Kind, took time.Duration, err error)
}
