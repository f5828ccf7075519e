package alarm

import (
	"context"
	"errors"
	"time"

	"github.com/benbjohnson/clock"
)

// Sleep returns nil when c reaches deadline, or ctx's error if that ends first.
func Sleep(ctx context.Context, c clock.Clock, deadline time.Time) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	due := make(chan struct{})
	defer At(c, deadline, func() { close(due) }).Stop()
	select {
	case <-due:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// WithTimeout is WithDeadline at d from now.
func WithTimeout(ctx context.Context, c clock.Clock, d time.Duration) (context.Context, context.CancelFunc) {
	return WithDeadline(ctx, c, c.Now().Add(d))
}

// WithLimit is WithTimeout for a timeout that can be off, which is zero.
func WithLimit(ctx context.Context, c clock.Clock, d time.Duration) (context.Context, context.CancelFunc) {
	if d == 0 {
		return context.WithCancel(ctx)
	}
	return WithTimeout(ctx, c, d)
}

// WithDeadline is context.WithDeadline on c. A fake clock's deadline does not
// show in Deadline: gRPC would compare it with the real time.
func WithDeadline(ctx context.Context, c clock.Clock, deadline time.Time) (context.Context, context.CancelFunc) {
	if !IsFake(c) {
		return c.WithTimeout(ctx, c.Until(deadline))
	}
	inner, cancel := context.WithCancelCause(ctx)
	if c.Until(deadline) <= 0 {
		cancel(context.DeadlineExceeded)
	}
	timer := At(c, deadline, func() { cancel(context.DeadlineExceeded) })
	done := make(chan struct{})
	if inner.Err() != nil {
		close(done)
	} else {
		context.AfterFunc(inner, func() { close(done) })
	}
	return timeoutContext{inner, done}, func() {
		timer.Stop()
		cancel(nil)
		<-done
	}
}

// timeoutContext reports DeadlineExceeded where WithCancelCause says Canceled.
// It has a channel of its own, or package context would see through it and
// hand derived contexts the inner error.
type timeoutContext struct {
	context.Context
	done chan struct{}
}

func (t timeoutContext) Done() <-chan struct{} { return t.done }

func (t timeoutContext) Err() error {
	if t.Context.Err() == nil {
		return nil
	}
	<-t.done
	if errors.Is(context.Cause(t.Context), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return t.Context.Err()
}
