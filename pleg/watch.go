package pleg

import (
	"context"
	"errors"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/backoff"
	"github.com/podrig/podrig/internal/guard"
)

// StreamState is the state of a Watcher's stream of hints.
type StreamState string

// The states of a stream. It is up from its first hint until Watch returns.
const (
	StreamUp   StreamState = "up"
	StreamDown StreamState = "down"
	// StreamUnsupported is not tried again until the next Run.
	StreamUnsupported StreamState = "unsupported"
)

var errStreamEnded = errors.New("the stream ended")

// watch keeps the stream up until ctx ends.
func (g *Generator) watch(ctx context.Context, w Watcher) {
	retry := backoff.Policy{Initial: g.cfg.InitialBackoff, Max: g.cfg.MaxBackoff, NoJitter: g.cfg.NoJitter}
	for failures := 1; ; failures++ {
		began := g.cfg.Clock.Now()
		s := &stream{generator: g}
		err := guard.Call(func() error { return w.Watch(ctx, s.hint) })
		ended := g.cfg.Clock.Now()
		switch {
		case ctx.Err() != nil:
			s.end(StreamDown, nil)
			return
		case errors.Is(err, errors.ErrUnsupported):
			s.end(StreamUnsupported, nil)
			g.cfg.Logger.Info("the runtime has no event stream; relying on relists")
			return
		case err == nil:
			err = errStreamEnded
		}
		s.end(StreamDown, err)
		g.cfg.Logger.Warn("the runtime's event stream broke", "error", err)
		// Coming up is not enough: some streams do, and end at once.
		if ended.Sub(began) >= retry.Max {
			failures = 1
		}
		if alarm.Sleep(ctx, g.cfg.Clock, ended.Add(retry.Delay(failures))) != nil {
			return
		}
	}
}

// stream is one call of Watch. Generator.mu guards up and ended.
type stream struct {
	generator *Generator
	up, ended bool
}

func (s *stream) hint(id PodID) {
	g := s.generator
	g.mu.Lock()
	first := !s.up && !s.ended
	if first {
		s.up = true
		g.setStreamLocked(StreamUp, nil)
	}
	g.mu.Unlock()

	g.Refresh(id)
	if first {
		if id != "" { // the hint that says "subscribed" was lost
			g.RefreshAll()
		}
		callHook(g.cfg.Logger, "OnStream", g.cfg.Hooks.OnStream, true)
	}
}

func (s *stream) end(state StreamState, err error) {
	g := s.generator
	g.mu.Lock()
	s.ended = true
	wasUp := s.up
	g.setStreamLocked(state, err)
	g.mu.Unlock()
	if wasUp {
		callHook(g.cfg.Logger, "OnStream", g.cfg.Hooks.OnStream, false)
	}
}

func (g *Generator) setStreamLocked(state StreamState, err error) {
	g.stream, g.streamErr = state, err
	g.applyPeriodLocked()
}
