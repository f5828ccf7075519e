package admission

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/capacity"
	"github.com/podrig/podrig/eviction/storagelimit"
	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

// Internals
//
// gate is the lifecycle.Handler around the caller's: gate.go admits a pod, and stop.go stops
// it. evictor is what the Manager and the Ledger call. Update and Replace put each new pod in
// the queue before lifecycle hears of it, and its first call waits there for its turn. With
// Config.Wait a refused pod is parked, and one goroutine wakes it later: see wait.go. An evicted
// pod waits out backoff.go first.
//
// Workers.mu is taken before the locks of the queue, lifecycle, the Ledger and the Manager, and
// no user code runs under it.

// Workers are lifecycle workers whose keys are pod IDs. They are safe for concurrent use.
type Workers[K ~string, V any] struct {
	workers  *lifecycle.Workers[K, V]
	handler  lifecycle.Handler[K, V]
	describe func(K, V) eviction.Pod
	cfg      Config[K, V]
	pressure *eviction.Manager
	ledger   *capacity.Ledger
	limits   *storagelimit.Enforcer // nil unless the Node is a StorageMeter
	look     chan struct{}          // has wakeParked look again

	queue queue

	mu      sync.Mutex // guards the fields below
	records map[K]*record[K, V]
	parked  []*record[K, V] // in the order of admission
	woken   *record[K, V]   // was parked, and is in the queue
	counter uint64          // for serials and arrivals
}

// New returns Workers that call handler for the pods that fit node. describe says what
// admission and eviction need to know of a pod; its ID is replaced by the key.
//
// node may be nil. Pods are then admitted by their requests and ports alone, and none is
// evicted for pressure.
func New[K ~string, V any](handler lifecycle.Handler[K, V], describe func(K, V) eviction.Pod, node Node, cfg Config[K, V]) (*Workers[K, V], error) {
	if handler == nil || describe == nil {
		return nil, errors.New("admission: New needs a handler and a describe function")
	}
	if node == nil {
		node = joinedNode{} // never called, since there are no thresholds
		cfg.Eviction.Settings = eviction.Settings{NoDefaults: true}
	}
	err := cfg.complete()
	if err != nil {
		return nil, err
	}
	w := &Workers[K, V]{handler: handler, describe: describe, cfg: cfg, records: map[K]*record[K, V]{}, look: make(chan struct{}, 1)}

	if cfg.Lifecycle.Grace == nil {
		cfg.Lifecycle.Grace = w.gracePeriod
	}
	if w.workers, err = lifecycle.New(gate[K, V]{w}, cfg.Lifecycle); err != nil {
		return nil, err
	}
	cfg.Eviction.Hooks.OnCondition = func(c eviction.Condition, on bool) {
		w.lookAtParked()
		if hook := w.cfg.Eviction.Hooks.OnCondition; hook != nil {
			hook(c, on)
		}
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
	group.Go(func() error { return w.workers.Run(ctx) })
	group.Go(func() error { return w.pressure.Run(ctx) })
	if w.cfg.Wait {
		group.Go(func() error {
			w.wakeParked(ctx)
			return nil
		})
	}
	if w.limits != nil {
		group.Go(func() error { return w.enforceLimits(ctx) })
	}
	return group.Wait()
}

// enforceLimits leaves out the Enforcer's first round. No pod is admitted before Run, so that
// round would find pods only by chance, and a seeded test would not replay.
func (w *Workers[K, V]) enforceLimits(ctx context.Context) error {
	cfg := w.cfg.StorageLimits
	_ = alarm.Sleep(ctx, cfg.Clock, cfg.Clock.Now().Add(cfg.Period)) // if ctx has ended, Run returns at once
	return w.limits.Run(ctx)
}

// Pressure returns the eviction Manager, for its conditions and its snapshot.
func (w *Workers[K, V]) Pressure() *eviction.Manager { return w.pressure }

// Ledger returns the record of what the pods have reserved. A pod that you release there
// holds no room until its value changes.
func (w *Workers[K, V]) Ledger() *capacity.Ledger { return w.ledger }

// OldestCall returns the age of the oldest call of the handler or the Node that has not
// returned, or zero.
func (w *Workers[K, V]) OldestCall() time.Duration {
	age := max(w.workers.OldestCall(), w.pressure.OldestCall(), w.ledger.OldestCall())
	if w.limits != nil {
		age = max(age, w.limits.OldestCall())
	}
	return age
}

// Adopt notes that the runtime has the pod already. If the pod is then given to
// Update or Replace, it is admitted first and unchecked. If the next Replace does
// not start it, it is terminated as an orphan, with no value. Adopt does nothing
// for a pod whose calls have begun.
//
// An orphan holds no exclusive name and no room. If you know the value of a pod that is
// not wanted, give it to [Workers.TerminateWith] instead.
func (w *Workers[K, V]) Adopt(key K) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if r := w.recordLocked(key); r.run == nil {
		r.adopted = true
		r.orphanCause = nil
		if w.Phase(key) == lifecycle.PhaseSyncing {
			w.queue.set(&r.place, rankAdopted)
		}
	}
}

// Update is [lifecycle.Workers.Update], with admission in order.
func (w *Workers[K, V]) Update(key K, value V) {
	pods := []entry[K, V]{w.newEntry(key, value)}
	w.enqueue(pods)
	defer w.dequeueIdle(pods)
	w.workers.Update(key, value)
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
	w.workers.Replace(func(yield func(K, V) bool) {
		for _, p := range pods {
			if !yield(p.key, p.value) {
				return
			}
		}
	})
	w.terminateOrphans(lifecycle.ErrDeleted)
}

// TerminateWith is [lifecycle.Workers.TerminateWith]. A pod that was unknown also holds
// its room and its ports until it has stopped, as it did before the agent restarted.
func (w *Workers[K, V]) TerminateWith(key K, value V, grace time.Duration) {
	pod := w.describe(key, value)
	w.mu.Lock()
	if w.workers.Phase(key) == lifecycle.PhaseAbsent {
		run := w.beginLocked(key).run
		pod.ID = string(key)
		pod.Serial = run.serial
		_ = w.ledger.Adopt(pod) // an invalid pod holds nothing
	}
	w.mu.Unlock()
	w.workers.TerminateWith(key, value, grace)
}

// Shutdown is [lifecycle.Workers.Shutdown]. Of the pods that match no tier, the critical
// ones end last, since the others may need them to stop. Adopted pods that have not been given
// to Update or Replace end at once. From the call on, no pod and no change is admitted.
func (w *Workers[K, V]) Shutdown(ctx context.Context, tiers ...lifecycle.Tier[K, V]) error {
	w.terminateOrphans(lifecycle.ErrShutdown)
	ordinary := lifecycle.Tier[K, V]{Match: func(key K, value V) bool {
		return !w.cfg.Eviction.Criticality.IsCritical(w.describe(key, value))
	}}
	return w.workers.Shutdown(ctx, append(slices.Clip(tiers), ordinary)...)
}

func (w *Workers[K, V]) terminateOrphans(cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var orphans []K
	for key, r := range w.records {
		if r.adopted && r.run == nil && w.Phase(key) == lifecycle.PhaseAbsent {
			orphans = append(orphans, key)
		}
	}
	slices.Sort(orphans) // so that a seeded test replays
	for _, key := range orphans {
		w.recordLocked(key).orphanCause = cause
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
		switch r := w.recordLocked(p.key); {
		case r.run != nil:
		case r.adopted:
			w.queue.set(&r.place, rankAdopted)
		default:
			w.queue.set(&r.place, p.rank)
		}
	}
}

// dequeueIdle takes out again the pods that lifecycle did not start, since they
// would never take their turn. A pod that is syncing is sure of a call.
func (w *Workers[K, V]) dequeueIdle(pods []entry[K, V]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range pods {
		r, known := w.records[p.key]
		if !known || r.run != nil || w.Phase(p.key) == lifecycle.PhaseSyncing {
			continue
		}
		w.queue.remove(&r.place)
		if !r.adopted {
			delete(w.records, p.key)
		}
	}
}

func (w *Workers[K, V]) gracePeriod(key K, value V) time.Duration {
	return w.describe(key, value).EffectiveGracePeriod()
}
