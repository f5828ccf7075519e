package eviction

import (
	"context"
	"fmt"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
)

// PanicError is a panic, or a runtime.Goexit, in an Observer, an Evictor or a
// reclaimer. Its field Value is what was passed to panic, and Stack is the stack.
type PanicError = guard.PanicError

// gate lets one call through at a time, so that a source that is stuck in the kernel
// costs one goroutine and not one for each sample.
type gate struct {
	name string
	// patience bounds the wait for a call that was left behind, if it is not zero. That
	// call has had its timeout, and must not cost each later eviction another.
	patience time.Duration
	taken    chan struct{}
	since    time.Time // zero while free; guarded by the Manager's lock
}

func newGate(name string, patience time.Duration) *gate {
	return &gate{name: name, patience: patience, taken: make(chan struct{}, 1)}
}

// call runs user code behind g, and stops waiting for it after timeout, if that is not zero.
func call[T any](ctx context.Context, m *Manager, g *gate, timeout time.Duration, f func(context.Context) (T, error)) (value T, err error) {
	if err = m.enterGate(ctx, g); err == nil {
		ctx, cancel := alarm.WithLimit(ctx, m.cfg.Clock, timeout)
		defer cancel()
		value, err = await(ctx, m, func() { m.markGate(g, time.Time{}); <-g.taken }, f)
	}
	if err != nil {
		err = fmt.Errorf("eviction: %s: %w", g.name, err)
	}
	return value, err
}

func (m *Manager) enterGate(ctx context.Context, g *gate) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case g.taken <- struct{}{}:
	default:
		ctx, cancel := alarm.WithLimit(ctx, m.cfg.Clock, g.patience)
		defer cancel()
		select {
		case g.taken <- struct{}{}:
		case <-ctx.Done():
			return fmt.Errorf("an earlier call has not returned: %w", ctx.Err())
		}
	}
	m.markGate(g, m.cfg.Clock.Now())
	return nil
}

func (m *Manager) markGate(g *gate, since time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	g.since = since
}

// await runs f, and then release, in a goroutine that it leaves behind if ctx ends.
func await[T any](ctx context.Context, m *Manager, release func(), f func(context.Context) (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	m.calls.Go(func() {
		guard.Run(func() (err error) {
			value, err = f(ctx)
			return err
		}, func(err error) {
			release()
			done <- err
		})
	})
	select {
	case err := <-done:
		// A failure that races with the end of ctx reads the same whichever wins.
		if err == nil || ctx.Err() == nil {
			return value, err
		}
	case <-ctx.Done():
	}
	return none, ctx.Err()
}

// withDeadline takes a zero deadline to mean none.
func (m *Manager) withDeadline(ctx context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	if deadline.IsZero() {
		return context.WithCancel(ctx)
	}
	return alarm.WithDeadline(ctx, m.cfg.Clock, deadline)
}

// notify calls a hook, which must not be able to end a turn half-way.
func (m *Manager) notify(hook func()) {
	if err := guard.Call(func() error { hook(); return nil }); err != nil {
		m.cfg.Logger.Error("eviction: a hook failed", "error", err)
	}
}

// fail reports err, if there is one. It logs nothing on the way out.
func (m *Manager) fail(ctx context.Context, err error) {
	if err == nil {
		return
	}
	text := err.Error()
	m.mu.Lock()
	m.noteError(err)
	now := m.cfg.Clock.Now()
	news := text != m.logged || !now.Before(m.logAgain)
	if news {
		m.logged, m.logAgain = text, now.Add(m.cfg.SamplePeriod)
	}
	m.mu.Unlock()
	if news && ctx.Err() == nil {
		m.cfg.Logger.Error("eviction: a call failed", "error", err)
	}
}

// noteError keeps err for Step. The caller holds mu.
func (m *Manager) noteError(err error) {
	if err != nil && m.report != nil {
		m.report.errs = append(m.report.errs, err)
	}
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
