package admission

import (
	"context"
	"iter"
	"time"

	"github.com/podrig/podrig/workqueue/lifecycle"
)

// These methods start no pod, and so pass straight through.

// Wake is [lifecycle.Workers.Wake].
func (w *Workers[K, V]) Wake(key K) bool { return w.workers.Wake(key) }

// WakeAll is [lifecycle.Workers.WakeAll].
func (w *Workers[K, V]) WakeAll() { w.workers.WakeAll() }

// Terminate is [lifecycle.Workers.Terminate].
func (w *Workers[K, V]) Terminate(key K, grace time.Duration) { w.workers.Terminate(key, grace) }

// Stop is [lifecycle.Workers.Stop]. It ends the pod, whatever [Config.Wait] says.
func (w *Workers[K, V]) Stop(key K, grace time.Duration, cause error) (wait func(context.Context) error) {
	return w.workers.Stop(key, grace, cause)
}

// Wait is [lifecycle.Workers.Wait].
func (w *Workers[K, V]) Wait(ctx context.Context, key K) error { return w.workers.Wait(ctx, key) }

// Phase is [lifecycle.Workers.Phase]. A pod that waits for admission is syncing.
func (w *Workers[K, V]) Phase(key K) lifecycle.Phase { return w.workers.Phase(key) }

// Get is [lifecycle.Workers.Get].
func (w *Workers[K, V]) Get(key K) (value V, ok bool) { return w.workers.Get(key) }

// All is [lifecycle.Workers.All].
func (w *Workers[K, V]) All() iter.Seq2[K, lifecycle.Phase] { return w.workers.All() }

// Snapshot is [lifecycle.Workers.Snapshot].
func (w *Workers[K, V]) Snapshot() lifecycle.Snapshot { return w.workers.Snapshot() }
