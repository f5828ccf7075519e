package pleg

import (
	"context"
	"errors"
	"sync"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/backoff"
	"github.com/podrig/podrig/internal/bounded"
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
		err := g.watchOnce(ctx, w)
		ended := g.cfg.Clock.Now()
		switch {
		case ctx.Err() != nil:
			g.setStream(StreamDown, nil)
			return
		case errors.Is(err, errors.ErrUnsupported):
			g.setStream(StreamUnsupported, nil)
			g.cfg.Logger.Info("the runtime has no event stream; relying on relists")
			return
		case err == nil:
			err = errStreamEnded
		}
		g.setStream(StreamDown, err)
		g.cfg.Logger.Warn("the runtime's event stream broke", "err", err)
		// Coming up is not enough: some streams do, and end at once.
		if ended.Sub(began) >= retry.Max {
			failures = 1
		}
		if alarm.Sleep(ctx, g.cfg.Clock, ended.Add(retry.Delay(failures))) != nil {
			return
		}
	}
}

// watchOnce makes one call of Watch, and marks the stream up at its first hint.
// The hint leaves that to this goroutine, so that it waits for no hook, and so that
// a late one cannot mark a stream up after its end.
func (g *Generator) watchOnce(ctx context.Context, w Watcher) error {
	cameUp := make(chan bool, 1) // says whether a hint or the end came first
	var first sync.Once
	hint := func(id PodID) {
		g.Refresh(id)
		first.Do(func() {
			if id != "" { // the hint that says "subscribed" was lost
				g.RefreshAll()
			}
			cameUp <- true
		})
	}
	result := make(chan error, 1)
	go guard.Run(func() error { return w.Watch(ctx, hint) }, func(err error) {
		first.Do(func() { cameUp <- false })
		result <- bounded.Error(err, maxErrorBytes)
	})
	if <-cameUp {
		g.setStream(StreamUp, nil)
	}
	return <-result
}

// setStream is called only by the goroutine of watch, so OnStream's calls are in order.
func (g *Generator) setStream(state StreamState, err error) {
	g.mu.Lock()
	wasUp := g.stream == StreamUp
	g.stream, g.streamErr = state, err
	g.mu.Unlock()
	if up := state == StreamUp; up != wasUp {
		callHook(g.cfg.Logger, "OnStream", g.cfg.Hooks.OnStream, up)
	}
}
