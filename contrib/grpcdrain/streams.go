package grpcdrain

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/podrig/podrig/internal/guard"
)

// streamGroup runs streams that can all be ended from outside.
//
// Cancelling a context would not do that: a handler that waits in Recv wakes only
// when its stream has a status. So each handler runs in a goroutine of its own,
// and the interceptor returns the status without it.
type streamGroup struct {
	reason error // the status of a stream that was ended
	ended  chan struct{}
	end    func()

	mu       sync.Mutex // guards the fields below
	handlers int
	idle     chan struct{} // made by wait, and closed when no handler runs
	orphan   error         // the first panic of a handler whose stream had been ended
}

func newStreamGroup(reason string) *streamGroup {
	g := &streamGroup{reason: status.Error(codes.Unavailable, reason), ended: make(chan struct{})}
	g.end = sync.OnceFunc(func() { close(g.ended) })
	return g
}

// run returns the handler's error, or the group's reason if that ends first. It
// raises a handler's panic again, for the interceptors further out to see.
func (g *streamGroup) run(handler func() error) (wasEnded bool, err error) {
	var result error
	panicked, abandoned := make(chan error), make(chan struct{})
	g.mu.Lock()
	g.handlers++
	g.mu.Unlock()
	go guard.Run(func() error {
		result = handler()
		return nil
	}, func(panicErr error) {
		select {
		case panicked <- panicErr:
			g.handlerEnded(nil)
		case <-abandoned:
			g.handlerEnded(panicErr)
		}
	})

	select {
	case panicErr := <-panicked:
		if panicErr != nil {
			panic(panicErr) // it has the value, and the stack of the handler's goroutine
		}
		return false, result
	case <-g.ended:
		close(abandoned)
		return true, g.reason
	}
}

func (g *streamGroup) handlerEnded(orphan error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.orphan = cmp.Or(g.orphan, orphan)
	g.handlers--
	if g.handlers == 0 && g.idle != nil {
		close(g.idle)
		g.idle = nil
	}
}

// wait waits for the handlers.
func (g *streamGroup) wait(ctx context.Context) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.handlers > 0 {
		if g.idle == nil {
			g.idle = make(chan struct{})
		}
		idle := g.idle
		g.mu.Unlock()
		select {
		case <-idle:
		case <-ctx.Done():
		}
		g.mu.Lock()
	}
	switch {
	case g.orphan != nil:
		return fmt.Errorf("grpcdrain: in the handler of a stream that was cut: %w", g.orphan)
	case g.handlers > 0 && ctx.Err() != nil:
		return fmt.Errorf("grpcdrain: a stream's handler has not returned: %w", ctx.Err())
	}
	return nil
}
