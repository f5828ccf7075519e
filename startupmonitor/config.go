package startupmonitor

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/conf"
)

// Topology is the shape of a cluster's control plane, by OpenShift's names.
type Topology string

// The topologies.
const (
	HighlyAvailable Topology = "HighlyAvailable"
	SingleReplica   Topology = "SingleReplica" // a single node
)

// Config tunes a [Monitor]. Its zero value works.
type Config struct {
	// Revision is the one to watch. Default: the one installed last.
	Revision int

	// Topology chooses the default Timeout. Default: HighlyAvailable.
	Topology Topology
	// Timeout is how long a first attempt may take with no progress.
	// Default: 300s, and 600s for SingleReplica.
	Timeout time.Duration
	// Extension is how long an attempt may go on after its last progress.
	// Default: the attempt's timeout.
	Extension time.Duration
	// NoExtension fixes the deadline at the attempt's timeout.
	NoExtension bool
	// MaxTimeout caps the deadline of every attempt. Default: three times the
	// attempt's timeout.
	MaxTimeout time.Duration

	// RetryIncrement is added to the timeout for each earlier attempt.
	// Default: Timeout.
	RetryIncrement time.Duration
	// MaxAttempts is how often the same content may fail before it is refused. Default: 3.
	MaxAttempts int
	// MaxStarts is how often an attempt's watch may be started and cut off before the
	// revision fails with [ReasonTooManyStarts]. It catches a program that watches its
	// own upgrade and keeps dying. See [Monitor.Run] for what counts. Default: 3.
	MaxStarts int

	// StabilityWindow is how long readiness has to hold. Default: 10s.
	StabilityWindow time.Duration
	// NoStabilityWindow promotes on the first ready answer.
	NoStabilityWindow bool
	// PollPeriod is the pause between checks. Default: 1s.
	PollPeriod time.Duration
	// CheckTimeout limits one check. Default: 10s. It has no switch, or a check
	// that hangs could prevent the fallback.
	CheckTimeout time.Duration

	// BlindGrace is how much of the time in which checks fail or time out is left out
	// of an attempt's time. Default: none, because the revision may be why they fail,
	// as a broken API server breaks the kubelet's token checks. A restarted monitor
	// gets it anew, unless the last check before the restart failed.
	BlindGrace time.Duration

	// StoreRetryTimeout is how long a call of the store that fails, such as
	// FallBack, is tried again before Run gives up. Default: 1m.
	StoreRetryTimeout time.Duration

	// ReportOnly watches and reports, and asks for no change in the store: no
	// attempt is counted, and the monitor's own manifest stays.
	ReportOnly bool

	Clock  clock.Clock  // nil: the real one
	Logger *slog.Logger // nil: silent
	Hooks  Hooks
}

// Hooks report to metrics and displays. Each is optional. Run calls them one at a
// time and waits for each. A panic in one is logged, and changes nothing.
type Hooks struct {
	// OnStart is called when an attempt begins or resumes.
	OnStart func(Snapshot)
	// OnProgress is called for each new milestone, with the deadline as it is now.
	OnProgress func(milestone Milestone, deadline time.Duration)
	// OnCheck is called after each check, with its length and the checker's error.
	OnCheck func(now Snapshot, took time.Duration, err error)
	// OnStateError is called when a [Record] cannot be read or saved.
	OnStateError func(error)
	// OnFinish is called just before Run returns a result.
	OnFinish func(Result)
}

func (c *Config) complete() error {
	check := conf.For("startupmonitor: Config")
	timeout := 300 * time.Second
	switch c.Topology {
	case "", HighlyAvailable:
	case SingleReplica:
		timeout = 600 * time.Second
	default:
		check.Fail("Topology", fmt.Sprintf("is %q; want %s or %s", c.Topology, HighlyAvailable, SingleReplica))
	}
	check.Int("Revision", &c.Revision, 0)
	check.Duration("Timeout", &c.Timeout, timeout)
	check.Duration("Extension", &c.Extension, 0)
	check.Duration("MaxTimeout", &c.MaxTimeout, 0)
	if c.MaxTimeout > 0 && c.MaxTimeout < c.Timeout {
		check.Fail("MaxTimeout", fmt.Sprintf("is %v; it must be at least Timeout, %v", c.MaxTimeout, c.Timeout))
	}
	check.Duration("RetryIncrement", &c.RetryIncrement, c.Timeout)
	check.Int("MaxAttempts", &c.MaxAttempts, 3)
	check.Int("MaxStarts", &c.MaxStarts, 3)
	check.Duration("StabilityWindow", &c.StabilityWindow, 10*time.Second)
	if c.NoStabilityWindow {
		c.StabilityWindow = 0
	}
	check.Duration("PollPeriod", &c.PollPeriod, time.Second)
	check.Duration("CheckTimeout", &c.CheckTimeout, 10*time.Second)
	check.Duration("BlindGrace", &c.BlindGrace, 0)
	check.Duration("StoreRetryTimeout", &c.StoreRetryTimeout, time.Minute)
	for _, d := range []*time.Duration{&c.Timeout, &c.Extension, &c.StabilityWindow, &c.PollPeriod, &c.BlindGrace} {
		*d = min(*d, maxDuration)
	}
	c.Clock = conf.Clock(c.Clock)
	c.Logger = conf.Logger(c.Logger)
	return check.Err()
}

// Validate returns the error that [New] would, so that a bad value can be
// caught before anything is installed.
func (c Config) Validate() error { return c.complete() }
