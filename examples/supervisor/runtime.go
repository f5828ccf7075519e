package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
)

// goroutines is a podrun.Runtime whose containers are calls of a function. The table
// is its List and Inspect, and tells the runner of each change at once.
type goroutines struct {
	podrun.Table
	work  func(context.Context, job) error
	stops sync.Map // by ID, the function that ends a call and returns a channel to wait on
}

func (g *goroutines) StartContainer(_ context.Context, c podrun.Instance[job]) (string, error) {
	id := fmt.Sprintf("%q/%q/%d", c.Pod.ID, c.Name, c.Attempt)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	if _, startedBefore := g.stops.LoadOrStore(id, func() <-chan struct{} { cancel(); return ended }); startedBefore {
		return id, nil
	}
	status := pleg.ContainerStatus{ID: id, Name: c.Name, Attempt: c.Attempt, Version: c.Version, State: pleg.StateRunning, StartedAt: time.Now()}
	g.Set(c.Pod.ID, status)
	go func() {
		defer close(ended)
		if err := g.work(ctx, c.Spec); err != nil {
			status.ExitCode, status.Message = 1, err.Error()
		}
		status.State, status.FinishedAt = pleg.StateExited, time.Now()
		g.Set(c.Pod.ID, status)
	}()
	return id, nil
}

// Stop has no use for the grace period, since a goroutine cannot be killed.
func (g *goroutines) Stop(ctx context.Context, id string, _ time.Duration) error {
	if stop, ok := g.stops.Load(id); ok {
		select {
		case <-stop.(func() <-chan struct{})():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (g *goroutines) Remove(_ context.Context, id string) error {
	g.stops.Delete(id)
	g.Delete(id)
	return nil
}
