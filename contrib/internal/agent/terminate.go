//go:build unix

package agent

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/internal/remove"
	"github.com/podrig/podrig/pleg"
)

// Terminating stops the pod's containers.
func (w worker) Terminating(ctx context.Context, c call) error {
	c.Value.markConsidered()
	status, err := w.pleg.GetNewerThan(ctx, c.Key, c.Since)
	if err != nil {
		return err
	}
	return w.stop(ctx, status.Containers, c.Deadline)
}

func (w worker) stop(ctx context.Context, containers []pleg.ContainerStatus, deadline time.Time) error {
	var group errgroup.Group
	for _, c := range containers {
		if c.State != pleg.StateExited {
			group.Go(func() error { return w.engine.StopContainer(ctx, c.ID, max(time.Until(deadline), 0)) })
		}
	}
	return group.Wait()
}

// Terminated removes all that is left of the pod.
func (w worker) Terminated(ctx context.Context, c call) error {
	p := c.Value
	status, err := w.pleg.GetNewerThan(ctx, c.Key, c.Since)
	if err != nil {
		return err
	}
	if !status.Empty() {
		if c.Failures == 0 {
			p.note(func(n *notes) { n.last = status })
		}
		if err := w.removeFromRuntime(ctx, status); err != nil {
			return err
		}
	}
	if err := w.volumes.remove(ctx, p.Pod); err != nil {
		return err
	}
	if err := remove.All(w.dir.pod(c.Key)); err != nil {
		return err
	}
	w.ledger.Release(p.info.ID)
	w.ended(p)
	return nil
}

func (w worker) removeFromRuntime(ctx context.Context, status pleg.PodStatus) error {
	sandboxes := map[string]bool{}
	for _, s := range status.Sandboxes {
		sandboxes[s.ID] = true
		if err := w.engine.RemoveSandbox(ctx, s.ID); err != nil {
			return err
		}
	}
	for _, c := range status.Containers {
		if sandboxes[c.SandboxID] {
			continue
		}
		if err := w.engine.RemoveContainer(ctx, c.ID); err != nil {
			return err
		}
	}
	// A start that was cancelled may have gone through since.
	status, err := w.pleg.GetNewerThan(ctx, status.ID, time.Now())
	if err == nil && !status.Empty() {
		return errors.New("the runtime still has the pod")
	}
	return err
}
