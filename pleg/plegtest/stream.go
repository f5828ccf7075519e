package plegtest

import (
	"context"
	"slices"
	"sync"

	"github.com/podrig/podrig/pleg"
)

// stream is one call of Watch.
type stream struct {
	hint   func(pleg.PodID)
	end    context.CancelCauseFunc
	active sync.WaitGroup // calls of hint, which must not outlast Watch
}

// Watch implements [pleg.Watcher]. Any number of streams may be open.
func (r *Runtime) Watch(ctx context.Context, hint func(pleg.PodID)) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	s := &stream{hint: hint, end: end}

	r.mu.Lock()
	r.calls.Watch++
	r.streams = append(r.streams, s)
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		r.streams = slices.DeleteFunc(r.streams, func(other *stream) bool { return other == s })
		r.mu.Unlock()
		s.active.Wait()
	}()

	hint("")
	<-ctx.Done()
	return context.Cause(ctx)
}

// Hint sends a hint to every stream, though nothing has changed.
func (r *Runtime) Hint(pod pleg.PodID) {
	r.mu.Lock()
	streams := slices.Clone(r.streams)
	for _, s := range streams {
		s.active.Add(1)
	}
	r.mu.Unlock()
	defer func() {
		for _, s := range streams {
			s.active.Done()
		}
	}()
	for _, s := range streams {
		s.hint(pod)
	}
}

// BreakStreams makes every open Watch return [ErrInjected], as a restart of the
// runtime would. They get no later hint. It returns how many were open.
func (r *Runtime) BreakStreams() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	open := len(r.streams)
	for _, s := range r.streams {
		s.end(ErrInjected)
	}
	r.streams = nil
	return open
}
