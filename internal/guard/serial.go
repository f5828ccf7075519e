package guard

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// ErrBusy is in the error of a [Serial] whose abandoned call still runs.
var ErrBusy = errors.New("an earlier call has not returned")

// Serial makes one call at a time, and abandons a call that outlasts its context.
// No new call starts until the abandoned one has returned, so code that is stuck
// in the kernel costs one goroutine, and not one for each try.
//
// Its zero value is ready, and it is safe for concurrent use.
type Serial[T any] struct {
	mu     sync.Mutex // guards latest
	latest *call[T]   // nil once its result has been handed out
}

type call[T any] struct {
	done  chan struct{} // closed when value and err are set
	value T
	err   error
}

func (c *call[T]) running() bool {
	select {
	case <-c.done:
		return false
	default:
		return true
	}
}

// Call waits for an abandoned call to return, and then runs f in a goroutine of
// its own. It gives up on either wait when ctx ends. A failure of f that races
// with the end of ctx is reported as ctx's error, whichever came first.
func (s *Serial[T]) Call(ctx context.Context, f func(context.Context) (T, error)) (T, error) {
	var none T
	c, err := s.begin(ctx)
	if err != nil {
		return none, err
	}
	go Run(func() (err error) {
		c.value, err = f(ctx)
		return err
	}, func(err error) {
		c.err = err
		close(c.done)
	})

	select {
	case <-c.done:
	case <-ctx.Done():
		return none, ctx.Err()
	}
	s.forget(c)
	if c.err != nil && ctx.Err() != nil {
		return none, ctx.Err()
	}
	return c.value, c.err
}

// Wait waits for an abandoned call to return, and hands out its late value once.
// The value is zero if there was no such call, or if it failed. The error wraps
// [ErrBusy] and ctx's error.
func (s *Serial[T]) Wait(ctx context.Context) (late T, err error) {
	c := s.current()
	if c == nil {
		return late, nil
	}
	select {
	case <-c.done:
	case <-ctx.Done():
	}
	if c.running() {
		return late, fmt.Errorf("%w: %w", ErrBusy, ctx.Err())
	}
	s.forget(c)
	if c.err != nil {
		return late, nil
	}
	return c.value, nil
}

// Running reports whether a call, abandoned or not, has yet to return.
func (s *Serial[T]) Running() bool {
	c := s.current()
	return c != nil && c.running()
}

// begin waits for the caller's turn, and records its call.
func (s *Serial[T]) begin(ctx context.Context) (*call[T], error) {
	for {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		s.mu.Lock()
		if s.latest == nil {
			c := &call[T]{done: make(chan struct{})}
			s.latest = c
			s.mu.Unlock()
			return c, nil
		}
		s.mu.Unlock()
		if _, err := s.Wait(ctx); err != nil {
			return nil, err
		}
	}
}

func (s *Serial[T]) current() *call[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest
}

func (s *Serial[T]) forget(c *call[T]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest == c {
		s.latest = nil
	}
}
