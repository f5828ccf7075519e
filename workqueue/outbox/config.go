package outbox

import (
	"log/slog"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/conf"
)

// Config tunes an [Outbox]. Its zero value works.
type Config struct {
	// Workers is the most sends at once. Default: 4.
	Workers int
	// SendTimeout ends the context of a send. Default: 30s.
	SendTimeout time.Duration

	// InitialBackoff is the wait after a first failure, of a key or of the peer. It
	// doubles with each further one, up to MaxBackoff, and jitter takes up to a
	// tenth off. Defaults: 500ms and 1m.
	InitialBackoff, MaxBackoff time.Duration
	// NoJitter makes each backoff exact, so that a seeded test replays.
	NoJitter bool
	// OutageAfter is how many different keys have to fail in a row before the peer
	// is blamed. Default: 3.
	OutageAfter int

	Clock  clock.Clock  // nil: the real one
	Logger *slog.Logger // nil: silent
	Hooks  Hooks
}

// Hooks report to metrics. Each is optional. They are called one at a time and in
// order, and no send starts meanwhile. A panic in one is logged.
type Hooks struct {
	// OnSend is called after each send, with the sender's error.
	OnSend func(took time.Duration, err error)
	// OnOutage is called with true when an outage begins, and with false when it ends.
	OnOutage func(down bool)
}

func (c *Config) complete() error {
	check := conf.For("outbox: Config")
	check.Int("Workers", &c.Workers, 4)
	check.Duration("SendTimeout", &c.SendTimeout, 30*time.Second)
	check.Backoff(&c.InitialBackoff, &c.MaxBackoff, 500*time.Millisecond, time.Minute)
	check.Int("OutageAfter", &c.OutageAfter, 3)
	c.Clock = conf.Clock(c.Clock)
	c.Logger = conf.Logger(c.Logger)
	return check.Err()
}
