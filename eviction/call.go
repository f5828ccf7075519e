package eviction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
)

// PanicError is a panic, or a runtime.Goexit, in an Observer, an Evictor or a
// reclaimer. Its field Value is what was passed to panic, and Stack is the stack.
type PanicError = guard.PanicError

// caller makes one kind of call to user code, one at a time, and abandons a call that
// outlasts its timeout. Of both durations, zero means no limit.
type caller[T any] struct {
	name    string
	clock   clock.Clock
	timeout time.Duration
	// busyTimeout bounds the wait for an abandoned call. That call has had its timeout,
	// and must not cost each later eviction another.
	busyTimeout time.Duration

	serial guard.Serial[T]
	began  atomic.Pointer[time.Time] // of the latest call
}

// anyCaller is a caller of any result type.
type anyCaller interface {
	snapshot() (s CallSnapshot, running bool)
	wait(ctx context.Context) error
}

func newCaller[T any](name string, c clock.Clock, timeout, busyTimeout time.Duration) *caller[T] {
	return &caller[T]{name: name, clock: c, timeout: timeout, busyTimeout: busyTimeout}
}

func (c *caller[T]) call(ctx context.Context, f func(context.Context) (T, error)) (value T, err error) {
	if c.serial.Running() {
		ctx, cancel := alarm.WithLimit(ctx, c.clock, c.busyTimeout)
		defer cancel()
		if err := c.wait(ctx); err != nil {
			return value, fmt.Errorf("eviction: %s: %w", c.name, err)
		}
	}
	now := c.clock.Now()
	c.began.Store(&now)
	ctx, cancel := alarm.WithLimit(ctx, c.clock, c.timeout)
	defer cancel()
	if value, err = c.serial.Call(ctx, f); err != nil {
		err = fmt.Errorf("eviction: %s: %w", c.name, err)
	}
	return value, err
}

// wait returns nil once no abandoned call is running.
func (c *caller[T]) wait(ctx context.Context) error {
	_, err := c.serial.Wait(ctx)
	return err
}

func (c *caller[T]) snapshot() (CallSnapshot, bool) {
	if !c.serial.Running() {
		return CallSnapshot{}, false
	}
	return CallSnapshot{Name: c.name, Since: *c.began.Load()}, true
}

// errorLog takes the failures of user code. It logs them, and keeps them for Step.
type errorLog struct {
	cfg *Config

	mu       sync.Mutex // guards the fields below
	keeping  bool       // Step is under way
	kept     []error
	logged   string // the last in the log, which is not repeated until logAgain
	logAgain time.Time
}

// report keeps and logs err, if there is one. It logs nothing once ctx has ended.
func (l *errorLog) report(ctx context.Context, err error) {
	l.keep(err)
	if err == nil || ctx.Err() != nil {
		return
	}
	text := err.Error()
	now := l.cfg.Clock.Now()
	l.mu.Lock()
	repeated := text == l.logged && now.Before(l.logAgain)
	if !repeated {
		l.logged = text
		l.logAgain = now.Add(l.cfg.SamplePeriod)
	}
	l.mu.Unlock()
	if !repeated {
		l.cfg.Logger.Error("eviction: a call failed", "error", err)
	}
}

func (l *errorLog) keep(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil && l.keeping {
		l.kept = append(l.kept, err)
	}
}

func (l *errorLog) startKeeping() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.keeping = true
	l.kept = nil
}

// stopKeeping returns what was kept, in an order that does not depend on scheduling.
func (l *errorLog) stopKeeping() error {
	l.mu.Lock()
	l.keeping = false
	errs := l.kept
	l.mu.Unlock()
	slices.SortFunc(errs, func(a, b error) int { return cmp.Compare(a.Error(), b.Error()) })
	return errors.Join(errs...)
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
