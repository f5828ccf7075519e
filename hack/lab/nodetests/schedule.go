//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// stagger keeps the cases from all starting their pods in the same second.
const stagger = time.Second

// runOn runs the cases on one agent. Each further try runs half as many at once.
func runOn(ctx context.Context, agent string, cases []testCase) error {
	c, err := startCluster(ctx, agent)
	if err != nil {
		return err
	}
	for try := range *tries {
		var ordinary, restarting []group
		for _, g := range groupsOf(cases) {
			switch {
			case !slices.ContainsFunc(g, func(tc testCase) bool { return !settled(agent, tc) }):
			case g.restartsAgent():
				restarting = append(restarting, g)
			default:
				ordinary = append(ordinary, g)
			}
		}
		width := max(1, *parallel>>try)
		if err := c.runTogether(ctx, ordinary, width); err != nil {
			return err
		}
		for batch := range slices.Chunk(restarting, max(1, width/2)) {
			if err := c.runAroundRestart(ctx, batch); err != nil {
				return err
			}
		}
	}
	return nil
}

// runTogether runs the serial groups one by one, beside the others.
func (c *cluster) runTogether(ctx context.Context, groups []group, width int) error {
	running, ctx := errgroup.WithContext(ctx)
	running.SetLimit(width + 1)
	running.Go(func() error {
		for _, g := range groups {
			if g.serial() {
				if err := c.run(ctx, g); err != nil {
					return err
				}
			}
		}
		return nil
	})
	for _, g := range groups {
		if !g.serial() && ctx.Err() == nil {
			running.Go(func() error { return c.run(ctx, g) })
			time.Sleep(stagger)
		}
	}
	return running.Wait()
}

// runAroundRestart lets cases share one restart of the agent. It is stopped when each has asked
// for that or has ended, and then started likewise. So each case sees one stop and one start.
func (c *cluster) runAroundRestart(ctx context.Context, groups []group) error {
	stop, start := newBarrier(len(groups)), newBarrier(len(groups))
	var running errgroup.Group
	running.Go(func() error {
		return errors.Join(stop.open(c.stopAgent), start.open(func() error { return c.startAgent(ctx) }))
	})
	for _, g := range groups {
		atStop, atStart := sync.OnceFunc(stop.missing.Done), sync.OnceFunc(start.missing.Done)
		mux := http.NewServeMux()
		mux.Handle("POST /stop", stop.handler(atStop))
		mux.Handle("POST /start", start.handler(atStart))
		server := httptest.NewServer(mux)
		defer server.Close()
		running.Go(func() error {
			defer atStart()
			defer atStop()
			return c.run(ctx, g, "NODETESTS_AGENT="+server.URL)
		})
		time.Sleep(stagger)
	}
	return running.Wait()
}

// barrier holds its callers until all have come, and a step has been taken.
type barrier struct {
	missing sync.WaitGroup
	opened  chan struct{}
	err     error // the step's
}

func newBarrier(callers int) *barrier {
	b := &barrier{opened: make(chan struct{})}
	b.missing.Add(callers)
	return b
}

func (b *barrier) open(step func() error) error {
	b.missing.Wait()
	b.err = step()
	close(b.opened)
	return b.err
}

func (b *barrier) handler(arrive func()) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		arrive()
		<-b.opened
		if b.err != nil {
			http.Error(w, fmt.Sprint(b.err), http.StatusInternalServerError)
		}
	}
}
