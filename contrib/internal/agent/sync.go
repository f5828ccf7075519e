//go:build unix

package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/contrib/internal/engine"
	"github.com/podrig/podrig/contrib/internal/manifest"
	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/contrib/kube/probes"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

// worker is the lifecycle.Handler of the agent's pods.
type worker struct{ *Agent }

type call = lifecycle.Call[pleg.PodID, *pod]

// again makes the next call read what this one changed, with no event needed.
var again = lifecycle.Result{Again: true}

// Sync takes one step towards the pod's spec.
func (w worker) Sync(ctx context.Context, c call) (lifecycle.Result, error) {
	p := c.Value
	if !c.Synced {
		p.markAdmitted()
	}
	fresh, err := w.pleg.GetNewerThan(ctx, c.Key, c.Since)
	if err != nil {
		return lifecycle.Result{}, err
	}
	w.syncProbes(p, fresh)
	status := w.observe(p, fresh)
	// The pod is read after its status, because a reclaim marks it before it removes it.
	if p.read().final != nil {
		w.workers.Ledger().Release(p.info.ID)
		return lifecycle.Result{}, nil
	}
	if err := w.updateRecords(p, status); err != nil { // no reason to hold up the pod
		w.log.Warn("cannot update a pod's records", "pod", p.FullName(), "err", err)
	}

	next := makePlan(&p.Spec, status, w.backoff, time.Now())
	if err := w.removeObsolete(ctx, p, next); ctx.Err() == nil {
		w.noteCleanUp(p.ID(), err)
	}
	result := backOff(p, next.wait)
	switch {
	case next.blocked():
		return again, w.unblock(ctx, p, status, next)
	case len(next.start) > 0:
		return again, w.start(ctx, p, next)
	case finished(phase(&p.Spec, status)):
		// Its containers stay, to show how they ended and that they have run.
		w.workers.Ledger().Release(p.info.ID)
	}
	return result, nil
}

// backOff shows the containers as waiting, and asks for a call when the first is due.
func backOff(p *pod, waiting []start) lifecycle.Result {
	if len(waiting) == 0 {
		return lifecycle.Result{}
	}
	for _, s := range waiting {
		p.setWaiting(s.spec.Name, "CrashLoopBackOff", "restarting at "+s.At.Format(time.TimeOnly))
	}
	first := slices.MinFunc(waiting, func(a, b start) int { return a.At.Compare(b.At) })
	return lifecycle.Result{After: max(time.Until(first.At), time.Nanosecond)}
}

// updateRecords keeps the folder of a pod that has started fit for the next agent.
func (w worker) updateRecords(p *pod, status observed) error {
	if status.Empty() {
		return nil
	}
	if p.savedFile != p.read().file {
		if err := w.save(p); err != nil {
			return err
		}
	}
	return w.saveVerdicts(p, status.Verdicts)
}

// unblock stops and removes the instances that are in the way.
func (w worker) unblock(ctx context.Context, p *pod, status observed, next plan) error {
	var group errgroup.Group
	for _, c := range next.stop {
		verdict := status.Verdicts[c.ID]
		if verdict.Failed != "" {
			w.log.Warn("container failed a probe", "pod", p.FullName(), "container", c.Name, "probe", verdict.Failed, "cause", verdict.Message)
		}
		grace := probes.GracePeriod(p.container(c.Name), verdict.Failed, p.Grace())
		group.Go(func() error { return w.engine.StopContainer(ctx, c.ID, grace) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := w.removeContainers(ctx, p, next.remove); err != nil {
		return err
	}
	// A runtime may report success and change nothing. An error brings a backoff.
	blockers := next.blockers()
	if slices.Equal(blockers, p.lastBlockers) {
		return fmt.Errorf("the runtime still showed %v after it had stopped or removed them", blockers)
	}
	p.lastBlockers = blockers
	return nil
}

func (w worker) removeObsolete(ctx context.Context, p *pod, next plan) error {
	errs := []error{w.removeContainers(ctx, p, next.obsolete)}
	for _, id := range next.obsoleteSandboxes {
		errs = append(errs, w.engine.RemoveSandbox(ctx, id))
	}
	return errors.Join(errs...)
}

func (a *Agent) removeContainers(ctx context.Context, p *pod, containers []pleg.ContainerStatus) error {
	var errs []error
	for _, c := range containers {
		errs = append(errs, a.engine.RemoveContainer(ctx, c.ID), a.dir.removeLogs(p.ID(), c))
	}
	return errors.Join(errs...)
}

func (w worker) start(ctx context.Context, p *pod, next plan) error {
	sandbox := engine.Sandbox{Pod: p.Pod.Pod, Attempt: next.sandbox.Attempt, LogDir: w.dir.logs(p.ID())}
	id, err := w.prepare(ctx, p, sandbox, next)
	if err != nil {
		for _, s := range next.start {
			p.setWaiting(s.spec.Name, "ContainerCreating", err.Error())
		}
		return err
	}
	var errs []error
	for _, s := range next.start {
		var reason, message string
		if err := w.startContainer(ctx, p, sandbox, id, s); err != nil {
			reason, message = "RunContainerError", err.Error()
			if named, ok := errors.AsType[*engine.StartError](err); ok {
				reason, message = named.Reason, named.Err.Error()
			}
			errs = append(errs, fmt.Errorf("starting %s of %s: %w", s.spec.Name, p.FullName(), err))
		}
		p.setWaiting(s.spec.Name, reason, message)
	}
	return errors.Join(errs...)
}

// prepare makes what containers need before they start, and returns their sandbox.
func (w worker) prepare(ctx context.Context, p *pod, sandbox engine.Sandbox, next plan) (string, error) {
	if !p.prepared {
		if err := w.save(p); err != nil {
			return "", err
		}
		if err := w.volumes.prepare(ctx, p.Pod); err != nil {
			return "", err
		}
		p.prepared = true
	}
	if !next.newSandbox {
		return next.sandbox.ID, nil
	}
	return w.engine.StartSandbox(ctx, sandbox)
}

func (w worker) save(p *pod) error {
	record := p.Pod
	record.File = p.read().file
	if err := w.dir.save(record); err != nil {
		return err
	}
	p.savedFile = record.File
	return nil
}

func (w worker) startContainer(ctx context.Context, p *pod, sandbox engine.Sandbox, sandboxID string, s start) error {
	spec, err := manifest.Expand(s.spec)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(sandbox.LogDir, spec.Name), 0o700); err != nil {
		return err
	}
	return w.engine.StartContainer(ctx, engine.Container{
		Sandbox: sandbox, SandboxID: sandboxID, Spec: spec, Attempt: s.Attempt,
		LogFile:     logFile(spec.Name, s.Attempt),
		Mounts:      w.volumes.mounts(p.Pod, spec),
		OOMScoreAdj: kube.OOMScoreAdj(p.Pod.Pod, &spec, p.info.Source, w.cfg.Eviction.Criticality, w.node.memory),
	})
}
