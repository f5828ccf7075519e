package opexec

import (
	"context"
	"sync"
	"time"
)

// Handle follows an operation begun by [Executor.Start].
type Handle struct {
	claim claim // here, to save an allocation

	mu       sync.Mutex         // guards the fields below; taken after Executor.mu
	ctx      context.Context    // Start's, until cancel is set
	cancel   context.CancelFunc // made on first use, as is done
	done     chan struct{}
	ended    bool // ctx is cancelled, or has to be once it is made
	finished bool
}

// Done is closed once the operation has returned and its lock is released.
func (h *Handle) Done() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.done == nil {
		h.done = make(chan struct{})
		if h.finished {
			close(h.done)
		}
	}
	return h.done
}

// Err is the operation's result, or nil until Done is closed.
func (h *Handle) Err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.finished {
		return nil
	}
	return h.claim.err
}

// Cancel ends the operation's context. It does not wait.
func (h *Handle) Cancel() {
	h.mu.Lock()
	h.ended = true
	cancel := h.cancel
	h.mu.Unlock()
	if cancel != nil {
		cancel()
	}
}

func (h *Handle) finish() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.finished, h.ended = true, true
	if h.cancel != nil {
		h.cancel()
	}
	if h.done != nil {
		close(h.done)
	}
}

// handleContext is the context of a started operation. It builds the real one
// when first asked, which costs as much as the rest of Start.
type handleContext Handle

func (c *handleContext) real() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cancel == nil {
		c.ctx, c.cancel = context.WithCancel(context.WithoutCancel(c.ctx))
		if c.ended {
			c.cancel()
		}
	}
	return c.ctx
}

func (c *handleContext) Deadline() (time.Time, bool) { return c.real().Deadline() }
func (c *handleContext) Done() <-chan struct{}       { return c.real().Done() }
func (c *handleContext) Err() error                  { return c.real().Err() }
func (c *handleContext) Value(key any) any           { return c.real().Value(key) }
