package admission

import (
	"cmp"
	"log/slog"
	"reflect"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/capacity"
	"github.com/podrig/podrig/eviction/storagelimit"
	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

// Config configures [Workers]. Its zero value limits no built-in resource, and
// evicts at package eviction's default thresholds.
type Config[K ~string, V any] struct {
	// Allocatable is what pods may request in all, as for [capacity.New].
	Allocatable eviction.Resources
	// Lifecycle's Grace defaults to the pod's GracePeriod. Its Equal also says
	// whether a value has to be admitted again.
	Lifecycle lifecycle.Config[K, V]
	// Eviction's RestartCritical needs a handler that is an [eviction.Restarter].
	Eviction eviction.Config
	// Capacity's Preempter defaults to stopping the pod's worker. Its Criticality is
	// replaced by Eviction's, and its Before are asked after the eviction Manager.
	Capacity capacity.Config
	// StorageLimits is for a Node that is a [StorageMeter]. Its Criticality and DryRun
	// are replaced by Eviction's, and its OnEviction hook defaults to Eviction's.
	StorageLimits storagelimit.Config

	// Wait is for a node with no API server, where nothing replaces a pod. A pod that is
	// refused, evicted or preempted then waits and starts when it can, instead of ending.
	Wait bool

	// RetryPeriod is the wait after a refusal that may be retried. With Wait, pods are woken
	// by room and not by time, so it is only for a failed preemption and for Capacity.Before.
	// Default: 1s.
	RetryPeriod time.Duration
	// OrphanGrace is the grace period of an adopted pod that is not wanted. Default: 30s.
	OrphanGrace time.Duration

	// Clock and Logger also serve each of the Configs above that has none.
	Clock  clock.Clock
	Logger *slog.Logger
	Hooks  Hooks[K, V]
}

// Hooks report what Workers do. Each is optional, and its panics are logged.
type Hooks[K ~string, V any] struct {
	// OnRejection is called for each refusal, for the pod's status. It runs within
	// the pod's call, so it never overlaps the handler's calls for that key.
	OnRejection func(key K, value V, rejection eviction.RejectionError)
}

func (c *Config[K, V]) complete() error {
	check := conf.For("admission: Config")
	check.Duration("RetryPeriod", &c.RetryPeriod, time.Second)
	check.Duration("OrphanGrace", &c.OrphanGrace, 30*time.Second)
	check.Duration("StorageLimits.Period", &c.StorageLimits.Period, 10*time.Second)
	if c.Lifecycle.Equal == nil {
		c.Lifecycle.Equal = func(a, b V) bool { return reflect.DeepEqual(a, b) }
	}
	c.Clock = conf.Clock(cmp.Or(c.Clock, c.Lifecycle.Clock))
	c.Logger = conf.Logger(c.Logger)
	for _, clk := range []*clock.Clock{&c.Lifecycle.Clock, &c.Eviction.Clock, &c.Capacity.Clock, &c.StorageLimits.Clock} {
		*clk = cmp.Or(*clk, c.Clock)
	}
	for _, logger := range []**slog.Logger{&c.Lifecycle.Logger, &c.Eviction.Logger, &c.Capacity.Logger, &c.StorageLimits.Logger} {
		*logger = cmp.Or(*logger, c.Logger)
	}
	c.Capacity.Criticality = c.Eviction.Criticality
	c.StorageLimits.Criticality = c.Eviction.Criticality
	c.StorageLimits.DryRun = c.Eviction.DryRun
	if c.StorageLimits.Hooks.OnEviction == nil {
		c.StorageLimits.Hooks.OnEviction = c.Eviction.Hooks.OnEviction
	}
	return check.Err()
}
