//go:build unix

package agent

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/internal/remove"
	"github.com/podrig/podrig/pleg"
)

// Terminating stops the pod's containers.
func (w worker) Terminating(ctx context.Context, c call) error {
	p := c.Value
	if evicted, ok := errors.AsType[*admission.EvictedError](c.Cause); ok {
		p.markEvicted(evicted)
	}
	w.prober.Terminate(c.Key)
	status, err := w.pleg.GetNewerThan(ctx, c.Key, c.Since)
	if err != nil {
		return err
	}
	grace := stopGrace(p, c.Deadline)
	var group errgroup.Group
	for _, container := range status.Containers {
		if mayRun(container) {
			group.Go(func() error { return w.engine.StopContainer(ctx, container.ID, grace) })
		}
	}
	return group.Wait()
}

// stopGrace gives a deleted pod its whole grace period, as a kubelet does, since a
// busy or absent runtime may have kept it from its SIGTERM so far. An earlier
// deadline than the deletion's is an eviction's, and holds.
func stopGrace(p *pod, deadline time.Time) time.Duration {
	deleted := p.read().deleted
	if deleted.IsZero() || deadline.Before(deleted.Add(p.Grace())) {
		return max(time.Until(deadline), 0)
	}
	return p.Grace()
}

// removalRetries is how often a pod's successor waits for the runtime to try again.
const removalRetries = 2

// Terminated removes all that is left of the pod. What cannot be removed, such as a
// mount in a volume, becomes a stray, so that the pod's name is free for a successor.
func (w worker) Terminated(ctx context.Context, c call) error {
	p := c.Value
	status, err := w.pleg.GetNewerThan(ctx, c.Key, c.Since)
	if err != nil {
		return err
	}
	p.keepFinal(w.observe(p, status))
	w.prober.Remove(c.Key)

	err = w.removeFromRuntime(ctx, status)
	if err != nil && (c.Failures < removalRetries || slices.ContainsFunc(status.Containers, mayRun)) {
		return err
	}
	w.noteCleanUp(c.Key, errors.Join(err, w.removeFolder(p)))
	return nil
}

func mayRun(c pleg.ContainerStatus) bool { return c.State != pleg.StateExited }

func (w worker) removeFromRuntime(ctx context.Context, status pleg.PodStatus) error {
	if err := w.engine.RemovePod(ctx, status); err != nil || status.Empty() {
		return err
	}
	// A start that was cancelled may have gone through since.
	status, err := w.pleg.GetNewerThan(ctx, status.ID, time.Now())
	if err == nil && !status.Empty() {
		return errors.New("the runtime still has the pod")
	}
	return err
}

func (w worker) removeFolder(p *pod) error {
	p.removal.Lock()
	defer p.removal.Unlock()
	p.removed = true
	return remove.All(w.dir.pod(p.ID()))
}
