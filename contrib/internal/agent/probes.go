//go:build unix

package agent

import (
	"cmp"
	"context"
	"maps"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/manifest"
	"github.com/podrig/podrig/contrib/kube/probes"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/probe"
)

// syncProbes has the pod's running containers probed. They have the host's
// network, so they are reached on loopback.
func (w worker) syncProbes(p *pod, status pleg.PodStatus) {
	err := w.prober.Sync(status, func(c pleg.ContainerStatus) probe.Container {
		spec, _ := manifest.Expand(p.container(c.Name)) // Parse has refused what cannot expand
		exec := func(ctx context.Context, command []string) error { return w.engine.Exec(ctx, c.ID, command) }
		container := probes.For(spec, probes.Target{Exec: exec})
		container.Previous = p.restored[c.ID]
		return container
	})
	if err != nil {
		w.log.Error("cannot probe a pod", "pod", p.FullName(), "err", err)
	}
}

// observe adds the verdicts to a pod's status. The last agent's hold for an
// instance that the prober has not seen.
func (a *Agent) observe(p *pod, status pleg.PodStatus) observed {
	o := observed{PodStatus: status, Verdicts: verdicts{}}
	for _, c := range status.Containers {
		if hasProbes(p.container(c.Name)) {
			o.Verdicts[c.ID] = cmp.Or(a.prober.Result(p.ID(), c.ID), p.restored[c.ID])
		}
	}
	return o
}

func hasProbes(c v1.Container) bool {
	return c.StartupProbe != nil || c.LivenessProbe != nil || c.ReadinessProbe != nil
}

// saveVerdicts lets a container that is ready stay so across a restart of the agent.
func (w worker) saveVerdicts(p *pod, now verdicts) error {
	if !w.engine.Durable() || maps.Equal(now, p.savedVerdicts) {
		return nil
	}
	if err := writeRecord(w.dir.pod(p.ID()), verdictsRecord, now); err != nil {
		return err
	}
	p.savedVerdicts = now
	return nil
}
