package podrun

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/eviction/capacity"
	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/probe"
	"github.com/podrig/podrig/pleg/restart"
	"github.com/podrig/podrig/workqueue/lifecycle"
	"github.com/podrig/podrig/workqueue/outbox"
)

// Config configures a Runner. Its zero value works.
type Config[C any] struct {
	// Report delivers a pod's status to the control plane. It is called for each change,
	// and again until it returns nil; a newer status takes the place of one that is still
	// waiting. Calls for one pod never overlap. After a restart each status is sent again.
	Report func(ctx context.Context, r Report[C]) error
	// ControlPlaneReplaces says that the control plane replaces a pod that has Failed, as
	// Kubernetes does. A pod that is evicted or does not fit then fails. By default it
	// waits, and runs when there is room.
	ControlPlaneReplaces bool

	// Node is watched for pressure, and Allocatable is what pods may request in all. Both
	// come from the runtime if it is a [Host]. With no Node, no pod is evicted.
	Node        admission.Node
	Allocatable eviction.Resources
	// Volumes, if set, prepares each pod's volumes before its containers start.
	Volumes Volumes[C]

	// Backoff spaces out a container's restarts, and its pulls. Default: the kubelet's.
	Backoff restart.Backoff
	// CallTimeout limits a call of the runtime, beyond a stop's grace period. Default: 2m.
	CallTimeout time.Duration
	// LongCallTimeout limits a pull, a postStart hook and the wait for volumes. Default: 30m.
	LongCallTimeout time.Duration

	// These tune the Runner's parts, and have their hooks for metrics. Each takes the
	// Clock, the Logger and NoJitter below.
	PLEG        pleg.Config
	Probes      probe.Config
	Reports     outbox.Config
	Eviction    eviction.Config
	Capacity    capacity.Config
	WorkerHooks lifecycle.Hooks

	// OnEvent is told of each step in a pod's life, as for Kubernetes' events. It has to be quick.
	OnEvent func(pod Pod[C], e Event)
	// Trace begins a span, and returns its context and the function that ends it. The
	// spans of a pod's start, down to the calls of the runtime, have one root.
	Trace func(ctx context.Context, name string, attrs ...slog.Attr) (context.Context, func(error))

	NoJitter bool         // makes each backoff exact, so that a seeded test replays
	Clock    clock.Clock  // nil: the real one
	Logger   *slog.Logger // nil: silent
}

func (c *Config[C]) complete(runtime Runtime[C]) error {
	check := conf.For("podrun: Config")
	check.Duration("CallTimeout", &c.CallTimeout, 2*time.Minute)
	check.Duration("LongCallTimeout", &c.LongCallTimeout, 30*time.Minute)
	if host, ok := runtime.(Host); ok {
		if c.Node == nil {
			c.Node = host.Node()
		}
		if c.Allocatable == nil {
			c.Allocatable = host.Allocatable()
		}
	}
	c.Clock, c.Logger = conf.Clock(c.Clock), conf.Logger(c.Logger)
	for _, clk := range []*clock.Clock{&c.PLEG.Clock, &c.Probes.Clock, &c.Reports.Clock} {
		*clk = cmp.Or(*clk, c.Clock)
	}
	for _, logger := range []**slog.Logger{&c.PLEG.Logger, &c.Probes.Logger, &c.Reports.Logger} {
		*logger = cmp.Or(*logger, c.Logger)
	}
	for _, exact := range []*bool{&c.PLEG.NoJitter, &c.Probes.NoJitter, &c.Reports.NoJitter} {
		*exact = *exact || c.NoJitter
	}
	return check.Err()
}
