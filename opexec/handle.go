package opexec

import (
	"context"
	"sync"
	"time"
)

// Handle follows an operation begun by [Executor.Start].
type Handle struct {
	claim claim // here, to save an allocation

	mu       sync.Mutex      // guards the fields below; taken after Executor.mu
	parent   context.Context // supplies the values
	ctx      context.Context // made on first use, as is done
	cancel   context.CancelFunc
	done     chan struct{}
	err      error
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
	return h.err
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

func (h *Handle) finish(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.finished = true
	h.err = err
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
	if c.ctx == nil {
		c.ctx, c.cancel = context.WithCancel(context.WithoutCancel(c.parent))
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
