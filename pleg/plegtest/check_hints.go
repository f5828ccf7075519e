package plegtest

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/pleg"
)

// hintLog follows a runtime's stream. If there is none, no wait on it waits.
type hintLog struct {
	arrived chan struct{}
	ended   chan struct{} // nil with no stream
	err     error         // Watch's, once ended is closed

	mu   sync.Mutex // guards seen
	seen map[pleg.PodID]bool
}

// subscribe watches until watchCtx ends, and waits under ctx for the first hint.
func (h *hintLog) subscribe(ctx, watchCtx context.Context, rt pleg.Runtime) error {
	watcher, ok := rt.(pleg.Watcher)
	if !ok {
		return nil
	}
	ended := make(chan struct{})
	h.ended = ended
	h.arrived = make(chan struct{}, 1)
	h.seen = map[pleg.PodID]bool{}
	go func() {
		defer close(ended)
		h.err = guard.Call(func() error { return watcher.Watch(watchCtx, h.record) })
	}()
	err := h.await(ctx, "")
	if errors.Is(err, errors.ErrUnsupported) {
		h.ended = nil
		return nil
	}
	return err
}

func (h *hintLog) record(id pleg.PodID) {
	h.mu.Lock()
	h.seen[id] = true
	h.mu.Unlock()
	select {
	case h.arrived <- struct{}{}:
	default:
	}
}

func (h *hintLog) forget() {
	h.mu.Lock()
	defer h.mu.Unlock()
	clear(h.seen)
}

// await waits for a hint, since the last forget, that covers the pod.
func (h *hintLog) await(ctx context.Context, id pleg.PodID) error {
	for h.ended != nil && !h.covers(id) {
		select {
		case <-h.arrived:
		case <-h.ended:
			return errors.Join(errors.New("the stream ended"), h.err)
		case <-ctx.Done():
			return fmt.Errorf("no hint for %q: %w", id, ctx.Err())
		}
	}
	return nil
}

func (h *hintLog) covers(id pleg.PodID) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.seen[id] || h.seen[""]
}

func (h *hintLog) awaitEnd(ctx context.Context) error {
	if h.ended == nil {
		return nil
	}
	select {
	case <-h.ended:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the stream outlives its context: %w", ctx.Err())
	}
}
