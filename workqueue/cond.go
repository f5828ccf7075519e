package workqueue

import (
	"context"
	"sync"

	"github.com/podrig/podrig/internal/list"
)

// cond is a sync.Cond whose wait can be cancelled. To cancel one waiter of a
// sync.Cond you have to wake them all, which is quadratic when many time out.
// Every method needs the mutex that is passed to wait.
type cond struct {
	waiters list.List[chan struct{}]
}

// wait releases mu until it is woken or ctx ends, and reports whether it was woken.
// When both happen, the wake-up wins.
func (c *cond) wait(ctx context.Context, mu *sync.Mutex) (woken bool) {
	var waiter list.Element[chan struct{}]
	wake := make(chan struct{})
	c.waiters.PushBack(&waiter, wake)

	mu.Unlock()
	select {
	case <-wake:
	case <-ctx.Done():
	}
	mu.Lock()

	woken = !waiter.Queued()
	waiter.Remove()
	return woken
}

// signal wakes the waiter that has waited longest, if there is one.
func (c *cond) signal() {
	if waiter := c.waiters.Front(); waiter != nil {
		waiter.Remove()
		close(waiter.Value)
	}
}

func (c *cond) broadcast() {
	for c.waiters.Len() > 0 {
		c.signal()
	}
}
