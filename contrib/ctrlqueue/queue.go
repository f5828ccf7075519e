package ctrlqueue

import (
	"context"
	"time"

	"github.com/benbjohnson/clock"
	clientqueue "k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"github.com/podrig/podrig/contrib/internal/queuemetrics"
	"github.com/podrig/podrig/workqueue"
)

// NewQueueFunc is the type of a controller's NewQueue option.
type NewQueueFunc[K comparable] = func(controllerName string, limiter clientqueue.TypedRateLimiter[K]) clientqueue.TypedRateLimitingInterface[K]

// Factory returns a controller's NewQueue option. Its queues use the controller's
// rate limiter, unless cfg has one, and report under the controller's name. It
// checks cfg now, since NewQueue cannot fail.
func Factory[K comparable](cfg workqueue.Config[K]) (NewQueueFunc[K], error) {
	if _, err := workqueue.New(cfg); err != nil {
		return nil, err
	}
	return func(controllerName string, limiter clientqueue.TypedRateLimiter[K]) clientqueue.TypedRateLimitingInterface[K] {
		cfg := cfg
		if cfg.RateLimiter == nil {
			cfg.RateLimiter = limiter
		}
		q, _ := New(controllerName, nil, cfg) // checked above
		return q
	}, nil
}

// Queue is a [workqueue.Queue] as a [priorityqueue.PriorityQueue].
type Queue[K comparable] struct {
	q      *workqueue.Queue[K]
	gauges *queuemetrics.Poller // nil without metrics
}

var _ priorityqueue.PriorityQueue[string] = (*Queue[string])(nil)

// New returns a queue that reports under name, and also calls cfg.Hooks. A nil provider
// means controller-runtime's workqueue_* series, and an empty name means no metrics.
//
// Call it from a NewQueue of your own when you want to keep the queue; see [Queue.Unwrap].
func New[K comparable](name string, provider clientqueue.MetricsProvider, cfg workqueue.Config[K]) (*Queue[K], error) {
	if provider == nil {
		provider = defaultProvider()
	}
	hasMetrics := name != "" && provider != nil
	if hasMetrics {
		cfg.Hooks = withMetrics(cfg.Hooks, provider, name)
	}
	inner, err := workqueue.New(cfg)
	if err != nil {
		return nil, err
	}
	q := Wrap(inner)
	if hasMetrics {
		// Scrapes come in real time, and a mock clock would crawl through every period.
		q.gauges = queuemetrics.Poll(provider, name, clock.New(), inner)
	}
	return q, nil
}

// Wrap adapts q, which reports only to its own Hooks.
func Wrap[K comparable](q *workqueue.Queue[K]) *Queue[K] { return &Queue[K]{q: q} }

// Unwrap returns the queue inside, for its Remove, Counts or Snapshot.
func (q *Queue[K]) Unwrap() *workqueue.Queue[K] { return q.q }

// AddWithOpts adds keys, merging each with what it is already waiting for.
func (q *Queue[K]) AddWithOpts(o priorityqueue.AddOpts, keys ...K) {
	opts := workqueue.AddOptions{After: o.After, RateLimited: o.RateLimited, Merge: true}
	if o.Priority != nil {
		opts.Priority = *o.Priority
	}
	for _, key := range keys {
		q.q.AddWith(key, opts)
	}
}

// Add adds key with priority 0.
func (q *Queue[K]) Add(key K) { q.AddWithOpts(priorityqueue.AddOpts{}, key) }

// AddAfter adds key with priority 0 after delay.
func (q *Queue[K]) AddAfter(key K, delay time.Duration) {
	q.AddWithOpts(priorityqueue.AddOpts{After: delay}, key)
}

// AddRateLimited adds key with priority 0 after the rate limiter's delay.
func (q *Queue[K]) AddRateLimited(key K) {
	q.AddWithOpts(priorityqueue.AddOpts{RateLimited: true}, key)
}

// GetWithPriority waits for a key. After a shutdown it leaves queued keys alone,
// so that a stopping controller does not work through its backlog.
func (q *Queue[K]) GetWithPriority() (key K, priority int, shutDown bool) {
	if q.q.ShuttingDown() {
		return key, 0, true
	}
	key, priority, err := q.q.NextWithPriority(context.Background())
	return key, priority, err != nil
}

// Get is GetWithPriority without the priority.
func (q *Queue[K]) Get() (key K, shutDown bool) {
	key, _, shutDown = q.GetWithPriority()
	return key, shutDown
}

// Done ends the work on key.
func (q *Queue[K]) Done(key K) { q.q.Done(key) }

// Forget clears the failure count of key.
func (q *Queue[K]) Forget(key K) { q.q.Forget(key) }

// NumRequeues is the rate limiter's failure count for key.
func (q *Queue[K]) NumRequeues(key K) int { return q.q.NumRequeues(key) }

// Len is the number of keys that could be handed out now.
func (q *Queue[K]) Len() int { return q.q.Len() }

// ShutDown stops adds and hand-outs.
func (q *Queue[K]) ShutDown() {
	q.q.ShutDown()
	q.gauges.Stop()
}

// ShutDownWithDrain shuts down, and waits for the keys in work.
func (q *Queue[K]) ShutDownWithDrain() {
	q.q.ShutDownWithDrain()
	q.gauges.Stop()
}

// ShuttingDown reports whether the queue has been shut down.
func (q *Queue[K]) ShuttingDown() bool { return q.q.ShuttingDown() }
