package opexec

import (
	"context"
	"sync"
	"time"
)

// Handle follows an operation begun by [Executor.Start].
type Handle struct {
	claim claim // here, to save an allocation

	mu     sync.Mutex         // guards the fields below; taken after Executor.mu
	ctx    context.Context    // Start's, until cancel is set
	cancel context.CancelFunc // made on first use
	done   chan struct{}      // made on first use, and finished once the operation is
}

// finished is a closed channel, so that a Handle which nobody asks needs none of its own.
var finished = func() chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}()

// Done is closed once the operation has returned and its lock is released.
func (h *Handle) Done() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.done == nil {
		h.done = make(chan struct{})
	}
	return h.done
}

// Err is the operation's result, or nil until Done is closed.
func (h *Handle) Err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.done != finished {
		return nil
	}
	return h.claim.err
}

// Cancel ends the operation's context. It does not wait.
func (h *Handle) Cancel() {
	(*handleContext)(h).real() // which sets cancel, for good
	h.cancel()
}

func (h *Handle) finish() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.cancel != nil {
		h.cancel()
	}
	if h.done != nil {
		close(h.done)
	}
	h.done = finished
}

// handleContext is the context of a started operation. It builds the real one
// when first asked, which costs as much as the rest of Start.
type handleContext Handle

func (c *handleContext) real() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cancel == nil {
		c.ctx, c.cancel = context.WithCancel(context.WithoutCancel(c.ctx))
		if c.done == finished {
			c.cancel()
		}
	}
	return c.ctx
}

func (c *handleContext) Deadline() (time.Time, bool) { return c.real().Deadline() }
func (c *handleContext) Done() <-chan struct{}       { return c.real().Done() }
func (c *handleContext) Err() error                  { return c.real().Err() }
func (c *handleContext) Value(key any) any           { return c.real().Value(key) }
