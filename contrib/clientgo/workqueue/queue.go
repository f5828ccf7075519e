package workqueue

import (
	"fmt"
	"log/slog"
	"reflect"

	"github.com/go-logr/logr"
	clientqueue "k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/podrig/podrig/contrib/clientgo"
	"github.com/podrig/podrig/contrib/internal/queuemetrics"
	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/workqueue"
)

// The queues' interfaces and configs are client-go's.
type (
	// TypedInterface is a queue that deduplicates.
	TypedInterface[T comparable] = clientqueue.TypedInterface[T]
	// TypedDelayingInterface adds AddAfter.
	TypedDelayingInterface[T comparable] = clientqueue.TypedDelayingInterface[T]
	// TypedRateLimitingInterface adds AddRateLimited, Forget and NumRequeues.
	TypedRateLimitingInterface[T comparable] = clientqueue.TypedRateLimitingInterface[T]

	// TypedQueueConfig is for [NewTypedWithConfig].
	TypedQueueConfig[T comparable] = clientqueue.TypedQueueConfig[T]
	// TypedDelayingQueueConfig is for [NewTypedDelayingQueueWithConfig].
	TypedDelayingQueueConfig[T comparable] = clientqueue.TypedDelayingQueueConfig[T]
	// TypedRateLimitingQueueConfig is for [NewTypedRateLimitingQueueWithConfig].
	TypedRateLimitingQueueConfig[T comparable] = clientqueue.TypedRateLimitingQueueConfig[T]

	// Queue is the storage of client-go's queue. This package accepts only [DefaultQueue].
	Queue[T comparable] = clientqueue.Queue[T]
)

// DefaultQueue returns client-go's first-in, first-out storage.
func DefaultQueue[T comparable]() Queue[T] { return clientqueue.DefaultQueue[T]() }

// Typed is a [TypedInterface], and has no other methods.
type Typed[T comparable] struct{ plainQueue[T] }

// plainQueue keeps the embedded field unexported.
type plainQueue[T comparable] = TypedInterface[T]

// NewTyped returns a queue with no metrics.
func NewTyped[T comparable]() *Typed[T] { return NewTypedWithConfig(TypedQueueConfig[T]{}) }

// NewTypedWithConfig returns a queue. It panics if config.Queue is anything but nil or
// an empty [DefaultQueue].
func NewTypedWithConfig[T comparable](config TypedQueueConfig[T]) *Typed[T] {
	if q := config.Queue; q != nil && (reflect.TypeOf(q) != reflect.TypeOf(DefaultQueue[T]()) || q.Len() > 0) {
		panic(fmt.Sprintf("workqueue: TypedQueueConfig.Queue is a %T, but podrig's queue takes no custom storage; "+
			"leave it nil, or keep k8s.io/client-go/util/workqueue for this queue", q))
	}
	cfg := workqueue.Config[T]{Clock: clientgo.Clock(config.Clock)}
	return &Typed[T]{newQueue(cfg, config.Name, providerFor(config.Name, config.MetricsProvider))}
}

// NewTypedDelayingQueue returns a delaying queue with no metrics.
func NewTypedDelayingQueue[T comparable]() TypedDelayingInterface[T] {
	return NewTypedDelayingQueueWithConfig(TypedDelayingQueueConfig[T]{})
}

// NewTypedDelayingQueueWithConfig returns a delaying queue.
func NewTypedDelayingQueueWithConfig[T comparable](config TypedDelayingQueueConfig[T]) TypedDelayingInterface[T] {
	if config.Queue != nil {
		return clientqueue.NewTypedDelayingQueueWithConfig(config)
	}
	cfg := workqueue.Config[T]{Clock: clientgo.Clock(config.Clock)}
	if config.Logger != nil {
		cfg.Logger = slog.New(logr.ToSlogHandler(*config.Logger))
	}
	return newDelayingQueue(cfg, config.Name, providerFor(config.Name, config.MetricsProvider))
}

// NewTypedRateLimitingQueue returns a rate-limiting queue with no metrics.
func NewTypedRateLimitingQueue[T comparable](rateLimiter TypedRateLimiter[T]) TypedRateLimitingInterface[T] {
	return NewTypedRateLimitingQueueWithConfig(rateLimiter, TypedRateLimitingQueueConfig[T]{})
}

// NewTypedRateLimitingQueueWithConfig returns a rate-limiting queue.
func NewTypedRateLimitingQueueWithConfig[T comparable](rateLimiter TypedRateLimiter[T], config TypedRateLimitingQueueConfig[T]) TypedRateLimitingInterface[T] {
	if config.DelayingQueue != nil {
		return clientqueue.NewTypedRateLimitingQueueWithConfig(rateLimiter, config)
	}
	cfg := workqueue.Config[T]{RateLimiter: rateLimiter, Clock: clientgo.Clock(config.Clock)}
	return newDelayingQueue(cfg, config.Name, providerFor(config.Name, config.MetricsProvider))
}

// queue is podrig's, and stops its gauges when it shuts down.
type queue[T comparable] struct {
	*workqueue.Queue[T]
	gauges *queuemetrics.Poller // nil without metrics
}

// newDelayingQueue is newQueue with the count of retries, which a plain queue does not register.
func newDelayingQueue[T comparable](cfg workqueue.Config[T], name string, provider MetricsProvider) *queue[T] {
	if provider != nil {
		cfg.Hooks.OnRetry = provider.NewRetriesMetric(name).Inc
	}
	return newQueue(cfg, name, provider)
}

// newQueue reports to provider, unless that is nil.
func newQueue[T comparable](cfg workqueue.Config[T], name string, provider MetricsProvider) *queue[T] {
	if cfg.Logger == nil {
		cfg.Logger = slog.New(logr.ToSlogHandler(klog.Background()))
	}
	// A warning of overdue work takes a timer, which would show among a FakeClock's
	// waiters. As in client-go, the gauges of work in progress tell of it.
	cfg.Logger = conf.ErrorsOnly(cfg.Logger)
	if provider != nil {
		hooks := queuemetrics.Hooks(provider, name)
		hooks.OnDepth = queuemetrics.Depth(provider.NewDepthMetric(name))
		hooks.OnRetry = cfg.Hooks.OnRetry
		cfg.Hooks = hooks
	}
	inner, _ := workqueue.New(cfg) // no field that is set here can be invalid
	q := &queue[T]{Queue: inner}
	if provider != nil {
		q.gauges = queuemetrics.Poll(provider, name, cfg.Clock, inner)
	}
	return q
}

func (q *queue[T]) ShutDown() {
	q.Queue.ShutDown()
	q.gauges.Stop()
}

func (q *queue[T]) ShutDownWithDrain() {
	q.Queue.ShutDownWithDrain()
	q.gauges.Stop()
}
