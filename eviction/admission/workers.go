package admission

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/capacity"
	"github.com/podrig/podrig/eviction/storagelimit"
	"github.com/podrig/podrig/internal/table"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

// Internals
//
// The package has no goroutine of its own. gate is the lifecycle.Handler around the
// caller's, and evictor is what the Manager and the Ledger call. Update and Replace
// put each new pod in the queue before lifecycle hears of it, and its first call
// waits there for its turn. Workers.mu is taken before lifecycle's lock, and no user
// code runs under it.

// Workers are lifecycle workers whose keys are pod IDs. They are safe for concurrent use.
type Workers[K ~string, V any] struct {
	*lifecycle.Workers[K, V]

	handler  lifecycle.Handler[K, V]
	describe func(K, V) eviction.Pod
	cfg      Config[K, V]
	pressure *eviction.Manager
	ledger   *capacity.Ledger
	limits   *storagelimit.Enforcer // nil unless the Node is a StorageMeter
	closing  atomic.Bool            // Shutdown has been called

	mu      sync.Mutex               // guards the fields below
	records table.Map[K, *record[V]] // from a pod's first call until it has ended
	adopted table.Map[K, struct{}]   // from Adopt until the pod's first call
	queue   queue[K]
}

// New returns Workers that call handler for the pods that fit node. describe says
// what admission and eviction need to know of a pod; its ID is replaced by the key.
func New[K ~string, V any](handler lifecycle.Handler[K, V], describe func(K, V) eviction.Pod, node Node, cfg Config[K, V]) (*Workers[K, V], error) {
	if handler == nil || describe == nil || node == nil {
		return nil, errors.New("admission: New needs a handler, a describe function and a Node")
	}
	err := cfg.complete()
	if err != nil {
		return nil, err
	}
	w := &Workers[K, V]{handler: handler, describe: describe, cfg: cfg}

	if cfg.Lifecycle.Grace == nil {
		cfg.Lifecycle.Grace = w.gracePeriod
	}
	if w.Workers, err = lifecycle.New(gate[K, V]{w}, cfg.Lifecycle); err != nil {
		return nil, err
	}
	evictor := newEvictor(w, node)
	if w.pressure, err = eviction.New(node, evictor, cfg.Eviction); err != nil {
		return nil, err
	}
	cfg.Capacity.Before = slices.Concat([]eviction.Admitter{w.pressure}, cfg.Capacity.Before)
	cfg.Capacity.Preempter = cmp.Or[capacity.Preempter](cfg.Capacity.Preempter, evictor)
	if w.ledger, err = capacity.New(cfg.Allocatable, cfg.Capacity); err != nil {
		return nil, err
	}
	if meter, ok := node.(StorageMeter); ok {
		if w.limits, err = storagelimit.New(meteredEvictor{evictor, meter}, cfg.StorageLimits); err != nil {
			return nil, err
		}
	}
	return w, nil
}

// Run runs the workers and eviction until ctx ends. It terminates nothing.
func (w *Workers[K, V]) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return w.Workers.Run(ctx) })
	group.Go(func() error { return w.pressure.Run(ctx) })
	if w.limits != nil {
		group.Go(func() error { return w.limits.Run(ctx) })
	}
	return group.Wait()
}

// Pressure returns the eviction Manager, for its conditions and its snapshot.
func (w *Workers[K, V]) Pressure() *eviction.Manager { return w.pressure }

// Ledger returns the record of what the pods have reserved.
func (w *Workers[K, V]) Ledger() *capacity.Ledger { return w.ledger }

// Adopt notes that the runtime has the pod already. If the pod is then given to
// Update or Replace, it is admitted first and unchecked. If the next Replace does
// not start it, it is terminated as an orphan, with no value. Adopt does nothing
// for a pod whose calls have begun.
func (w *Workers[K, V]) Adopt(key K) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, begun := w.records.Get(key); !begun {
		w.adopted.Set(key, struct{}{})
		if w.queue.has(key) {
			w.queue.set(key, rankAdopted)
		}
	}
}

// Update is [lifecycle.Workers.Update], with admission in order.
func (w *Workers[K, V]) Update(key K, value V) {
	pods := []entry[K, V]{w.newEntry(key, value)}
	w.enqueue(pods)
	defer w.dequeueIdle(pods)
	w.Workers.Update(key, value)
}

// Replace is [lifecycle.Workers.Replace], with admission in order. It also ends
// the adopted pods that are not wanted.
func (w *Workers[K, V]) Replace(desired iter.Seq2[K, V]) {
	var pods []entry[K, V]
	for key, value := range desired {
		pods = append(pods, w.newEntry(key, value))
	}
	w.enqueue(pods)
	defer w.dequeueIdle(pods)
	w.Workers.Replace(func(yield func(K, V) bool) {
		for _, p := range pods {
			if !yield(p.key, p.value) {
				return
			}
		}
	})
	w.terminateOrphans()
}

// Shutdown is [lifecycle.Workers.Shutdown]. It also ends, at once, the adopted pods
// that have not been given to Update or Replace.
func (w *Workers[K, V]) Shutdown(ctx context.Context, tiers ...lifecycle.Tier[K, V]) error {
	w.closing.Store(true)
	w.terminateOrphans()
	return w.Workers.Shutdown(ctx, tiers...)
}

func (w *Workers[K, V]) terminateOrphans() {
	w.mu.Lock()
	defer w.mu.Unlock()
	var orphans []K
	for key := range w.adopted.All() {
		if w.Phase(key) == lifecycle.PhaseAbsent {
			orphans = append(orphans, key)
		}
	}
	slices.Sort(orphans) // so that a seeded test replays
	for _, key := range orphans {
		w.Terminate(key, w.cfg.OrphanGrace)
	}
}

// entry is a pod on its way to lifecycle.
type entry[K ~string, V any] struct {
	key   K
	value V
	rank  int64
}

// newEntry runs user code, so it comes before the lock.
func (w *Workers[K, V]) newEntry(key K, value V) entry[K, V] {
	return entry[K, V]{key, value, rankOf(w.describe(key, value), w.cfg.Eviction.Criticality)}
}

// enqueue queues the pods whose first call is yet to come.
func (w *Workers[K, V]) enqueue(pods []entry[K, V]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range pods {
		if _, begun := w.records.Get(p.key); begun {
			continue
		}
		if _, adopted := w.adopted.Get(p.key); adopted {
			p.rank = rankAdopted
		}
		w.queue.set(p.key, p.rank)
	}
}

// dequeueIdle takes out again the pods that lifecycle did not start, since they
// would never take their turn. A pod that is syncing is sure of a call.
func (w *Workers[K, V]) dequeueIdle(pods []entry[K, V]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range pods {
		if w.queue.has(p.key) && w.Phase(p.key) != lifecycle.PhaseSyncing {
			w.queue.remove(p.key)
		}
	}
}

func (w *Workers[K, V]) gracePeriod(key K, value V) time.Duration {
	return w.describe(key, value).GracePeriod
}
