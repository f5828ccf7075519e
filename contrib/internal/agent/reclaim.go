//go:build unix

package agent

import (
	"context"
	"errors"
	"fmt"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
)

// reclaim frees the disk that finished pods and dead containers hold. Eviction
// calls it before it stops a pod.
func (a *Agent) reclaim(ctx context.Context, _ eviction.Signal) error {
	var errs []error
	for _, p := range a.livePods() {
		if err := a.reclaimPod(ctx, p); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", p.FullName(), err))
		}
	}
	return errors.Join(errs...)
}

// reclaimPod runs beside the pod's worker. It touches only instances that have
// exited, so a status that is a moment old does no harm.
func (a *Agent) reclaimPod(ctx context.Context, p *pod) error {
	p.removal.Lock()
	defer p.removal.Unlock()
	cached, _ := a.pleg.Get(p.ID())
	// Until its first Sync, the status may be that of the pod's last life.
	if p.removed || p.read().admitted.IsZero() || cached.Empty() {
		return nil
	}

	var errs []error
	var earlier []pleg.ContainerStatus
	for _, c := range cached.Containers {
		if c.State != pleg.StateExited {
			continue
		}
		errs = append(errs, a.dir.removeLogs(p.ID(), c))
		// The latest instance says whether the container restarts, and as which attempt.
		if latest, _ := cached.LatestContainer(c.Name); c.ID != latest.ID {
			earlier = append(earlier, c)
		}
	}
	status := a.observe(p, cached)
	if finished(phase(&p.Spec, status)) {
		errs = append(errs, a.reclaimFinished(ctx, p, status))
	} else {
		errs = append(errs, a.removeContainers(ctx, p, earlier))
	}
	return errors.Join(errs...)
}

// reclaimFinished leaves only the records, so that the pod shows as before and does
// not run again. The volumes go first, since a record needs room.
func (a *Agent) reclaimFinished(ctx context.Context, p *pod, status observed) error {
	volumesErr := a.volumes.remove(ctx, p.Pod)
	p.keepFinal(status)
	if err := writeRecord(a.dir.pod(p.ID()), finalRecord, p.read().final); err != nil {
		return errors.Join(volumesErr, err)
	}
	return errors.Join(volumesErr, a.engine.RemovePod(ctx, status.PodStatus))
}
