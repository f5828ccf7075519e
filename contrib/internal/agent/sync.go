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

	"github.com/podrig/podrig/contrib/internal/engine"
	"github.com/podrig/podrig/contrib/internal/manifest"
	"github.com/podrig/podrig/internal/remove"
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
		w.began(p)
	}
	status, err := w.pleg.GetNewerThan(ctx, c.Key, c.Since)
	if err != nil {
		p.markConsidered()
		return lifecycle.Result{}, err
	}
	if admitted, result, err := w.admit(ctx, p, status); !admitted {
		return result, err
	}
	if p.savedFile != "" && p.savedFile != p.read().file {
		if err := w.save(p); err != nil { // no reason to hold up the pod
			w.log.Warn("cannot record a manifest's new name", "pod", p.FullName(), "err", err)
		}
	}
	next := makePlan(&p.Spec, status)
	switch {
	case next.cleansUp():
		return again, w.cleanUp(ctx, p, next)
	case finished(phase(&p.Spec, status)):
		// Its containers stay, to show how they ended and that they have run.
		w.ledger.Release(p.info.ID)
		return lifecycle.Result{}, nil
	}

	var result lifecycle.Result
	now := time.Now()
	next.start = slices.DeleteFunc(next.start, func(s start) bool {
		if s.after == nil {
			return false
		}
		wait := p.restartAt(*s.after, now, w.cfg.RestartBackoff).Sub(now)
		if wait > 0 {
			p.setWaiting(s.spec.Name, "CrashLoopBackOff", fmt.Sprintf("restarting at %s", now.Add(wait).Format(time.TimeOnly)))
			if result.After == 0 || wait < result.After {
				result.After = wait
			}
		}
		return wait > 0
	})
	if len(next.start) == 0 {
		return result, nil
	}
	return again, w.start(ctx, p, next)
}

func (w worker) cleanUp(ctx context.Context, p *pod, next plan) error {
	errs := []error{w.stop(ctx, next.stop, time.Now().Add(p.Grace()))}
	for _, c := range next.remove {
		errs = append(errs, w.engine.RemoveContainer(ctx, c.ID),
			remove.All(filepath.Join(w.dir.logs(p.ID()), logFile(c.Name, c.Attempt))))
	}
	for _, id := range next.removeSandboxes {
		errs = append(errs, w.engine.RemoveSandbox(ctx, id))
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
		Sandbox: sandbox, SandboxID: sandboxID, Spec: spec, Attempt: s.attempt,
		LogFile: logFile(spec.Name, s.attempt),
		Mounts:  w.volumes.mounts(p.Pod, spec),
		OOMScoreAdj: w.cfg.Eviction.Criticality.OOMScoreAdj(p.info,
			spec.Resources.Requests.Memory().Value(), w.memoryCapacity),
	})
}
