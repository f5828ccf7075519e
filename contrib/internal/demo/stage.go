package demo

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"
)

// stage is what a scene plays on.
type stage struct {
	dir string // empty and the scene's own; removed afterwards

	mu  sync.Mutex
	out io.Writer
}

// say prints a line of narration.
func (s *stage) say(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprintf(s.out, "  "+format+"\n", args...)
}

// took prints a transition with its measured time.
func (s *stage) took(d time.Duration, format string, args ...any) {
	s.say("%8.1f ms  %s", float64(d)/float64(time.Millisecond), fmt.Sprintf(format, args...))
}

// background runs a service until stop is called. A Run fails only if it is called twice.
func background(ctx context.Context, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var service sync.WaitGroup
	service.Go(func() { _ = run(ctx) })
	return func() {
		cancel()
		service.Wait()
	}
}
