package capacity

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/conf"
)

// Config configures a [Ledger]. Its zero value checks fit and never preempts.
type Config struct {
	// Before are the admitters that only look, such as an [eviction.Manager]. Admit
	// asks them first, in order, unless the pod holds a reservation: pressure that
	// comes later is a matter for eviction.
	Before []eviction.Admitter
	// Criticality says which pods may preempt and cannot be preempted. Give the
	// same one to the eviction Manager.
	Criticality eviction.Criticality
	// Preempter stops the victims of a preemption. With none, a critical pod that
	// does not fit is refused like any other.
	Preempter Preempter
	// PreemptByPriority spares a pod as long as those of lower priority are enough,
	// and lets the QoS class decide only among equals. By default, as in the
	// kubelet, the class comes first: a Burstable pod of high priority goes before a
	// Guaranteed one of low priority.
	PreemptByPriority bool
	// MaxGracePeriod caps a victim's own grace period, which its author chose and
	// for which a critical pod waits. The default is 30 seconds.
	MaxGracePeriod time.Duration
	// EvictTimeout is how long past its grace period a victim may take to go, before
	// the Preempter's context ends. The default is 30 seconds.
	EvictTimeout time.Duration

	Clock  clock.Clock
	Logger *slog.Logger
	Hooks  Hooks
}

// Preempter stops pods. Every [eviction.Evictor] is one.
type Preempter interface {
	// Evict stops a pod for good, and returns nil once it is gone. The Ledger then
	// releases it. Calls for the victims of one preemption run concurrently.
	Evict(ctx context.Context, e eviction.Eviction) error
}

// Hooks report what a Ledger does. Each may be nil, and its panics are logged.
type Hooks struct {
	// OnAdmit gets each answer of Admit but a refusal by Before, with a nil rejection
	// for a pod that may start. A Reason can hold a resource name that the pod's author
	// chose, so label a metric only with those that you know.
	OnAdmit func(pod eviction.Pod, rejection *eviction.RejectionError)
	// OnEviction follows each call of the Preempter. Unlike the Preempter's, its e has a
	// Signal: the first resource that the critical pod was short of, such as "memory".
	OnEviction func(e eviction.Eviction, took time.Duration, err error)
}

func (cfg *Config) setDefaults() error {
	c := conf.For("capacity: Config")
	cfg.Before = slices.Clone(cfg.Before)
	if slices.Contains(cfg.Before, nil) {
		c.Fail("Before", "has a nil Admitter")
	}
	c.Duration("EvictTimeout", &cfg.EvictTimeout, 30*time.Second)
	c.Duration("MaxGracePeriod", &cfg.MaxGracePeriod, 30*time.Second)
	cfg.Criticality.LegacyNamespaces = slices.Clone(cfg.Criticality.LegacyNamespaces)
	cfg.Clock = conf.Clock(cfg.Clock)
	cfg.Logger = conf.Logger(cfg.Logger)
	return c.Err()
}
