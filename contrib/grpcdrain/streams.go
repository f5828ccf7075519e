package grpcdrain

import (
	"context"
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
	reason   error // the status of a stream that was ended
	ended    chan struct{}
	end      func()
	handlers sync.WaitGroup
}

func newStreamGroup(reason string) *streamGroup {
	g := &streamGroup{reason: status.Error(codes.Unavailable, reason), ended: make(chan struct{})}
	g.end = sync.OnceFunc(func() { close(g.ended) })
	return g
}

// run returns the handler's error, or the group's reason if that ends first. It
// raises a handler's panic again, for the interceptors further out to see.
func (g *streamGroup) run(handler func() error) (wasEnded bool, err error) {
	result := make(chan error, 1)
	returned := false
	g.handlers.Add(1)
	go guard.Run(func() error {
		err := handler()
		returned = true
		return err
	}, func(err error) {
		result <- err
		g.handlers.Done()
	})

	select {
	case err := <-result:
		if !returned {
			panic(err)
		}
		return false, err
	case <-g.ended:
		return true, g.reason
	}
}

// wait waits for the handlers. No stream may start meanwhile.
func (g *streamGroup) wait(ctx context.Context) error {
	done := make(chan struct{})
	go func() {
		defer close(done)
		g.handlers.Wait()
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
