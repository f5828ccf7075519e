package lifecycle

import (
	"context"
	"fmt"
	"time"
)

// Stop ends the present life of key, as an eviction does, and returns a Wait for
// that life alone. Unlike Terminate, it keeps an update that is waiting to create
// the key again, and does nothing for an absent key.
func (w *Workers[K, V]) Stop(key K, grace time.Duration) (wait func(context.Context) error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l, known := w.lives.Get(key); known {
		w.terminate(l, grace)
	}
	return w.waitFor(key)
}

// Wait returns nil once the present life of key has ended, whether or not
// another follows, and at once for an absent key. An end wins over ctx.
func (w *Workers[K, V]) Wait(ctx context.Context, key K) error {
	w.mu.Lock()
	wait := w.waitFor(key)
	w.mu.Unlock()
	return wait(ctx)
}

// waitFor is called with w.mu held, and its result without.
func (w *Workers[K, V]) waitFor(key K) func(context.Context) error {
	l, known := w.lives.Get(key)
	if !known {
		return func(context.Context) error { return nil }
	}
	if l.ended == nil {
		l.ended = make(chan struct{})
	}
	return func(ctx context.Context) error {
		select {
		case <-l.ended:
		case <-ctx.Done():
		}
		w.mu.Lock()
		phase := l.phase
		w.mu.Unlock()
		if phase == PhaseAbsent {
			return nil
		}
		return fmt.Errorf("lifecycle: key %v is still %s: %w", key, phase, ctx.Err())
	}
}
