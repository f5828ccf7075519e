package main

import (
	"context"
	"errors"
	"time"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/restart"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

type podCall = lifecycle.Call[pleg.PodID, pod]

// inspect returns a status that shows what the pod's last call did.
func (a *agent) inspect(ctx context.Context, call podCall) (pleg.PodStatus, error) {
	since := call.Since //planted:stale-read
	return a.statuses.GetNewerThan(ctx, call.Key, since)
}

// Sync takes one step towards the spec of a pod that has been admitted.
func (a *agent) Sync(ctx context.Context, call podCall) (lifecycle.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	p, again := call.Value, lifecycle.Result{Again: true}
	record, stored := a.stored.Load(p.ID)
	if !stored {
		return again, a.save(ctx, report{Pod: p})
	}
	if last := record.(report); last.Status.Finished() {
		a.reports.Put(p.ID, last)
		return lifecycle.Result{}, nil
	}
	status, err := a.inspect(ctx, call)
	if err != nil {
		return lifecycle.Result{}, err
	}

	var backoff restart.Backoff
	c := p.Containers[0]
	next := backoff.Decide(p.Policy, status, c.Name, time.Now())
	latest, exists := status.LatestContainer(c.Name)
	outdated := exists && latest.Version != c.Version //planted:change-ignored
	if outdated && latest.State == pleg.StateExited {
		next = restart.Decision{Action: restart.ActionStart, Attempt: latest.Attempt + 1}
	}
	r := report{Pod: p, Status: statusOf(status, c.Name, next.Action == restart.ActionNever)}
	if r.Status.Finished() {
		// The runtime may forget the exit, and the job would then run again.
		if err := a.save(ctx, r); err != nil { //planted:repeated-job
			return lifecycle.Result{}, err
		}
	}
	a.reports.Put(p.ID, r)

	switch obsolete := backoff.Obsolete(status); {
	case outdated && latest.State == pleg.StateRunning:
		return again, a.runtime.Stop(ctx, latest.ID, grace)
	case next.Unstarted != "":
		return again, a.runtime.Remove(ctx, next.Unstarted)
	case next.Action == restart.ActionStart:
		_, err := a.runtime.StartContainer(ctx, podrun.Instance[spec]{Pod: p, Name: c.Name, Attempt: next.Attempt, Version: c.Version, Spec: c.Spec})
		return again, err
	case len(obsolete) > 0:
		return again, a.runtime.Remove(ctx, obsolete[0].ID)
	case next.Action == restart.ActionWait:
		return lifecycle.Result{After: time.Until(next.At)}, nil
	}
	return lifecycle.Result{}, nil
}

func statusOf(seen pleg.PodStatus, name string, finished bool) podrun.Status {
	latest, _ := seen.LatestContainer(name)
	c := podplan.ContainerStatus{Name: name, State: podplan.StateWaiting, Restarts: latest.Attempt}
	for _, i := range seen.Containers {
		run := podplan.Run{ID: i.ID, StartedAt: i.StartedAt, FinishedAt: i.FinishedAt, ExitCode: i.ExitCode}
		switch i.Attempt {
		case latest.Attempt:
			c.Current = run
		case latest.Attempt - 1:
			c.Last = run
		}
	}
	phase := podplan.Pending
	switch {
	case latest.State == pleg.StateRunning:
		phase, c.State, c.Ready = podplan.Running, podplan.StateRunning, true
	case finished && latest.ExitCode == 0:
		phase, c.State = podplan.Succeeded, podplan.StateTerminated
	case finished:
		phase, c.State = podplan.Failed, podplan.StateTerminated
	}
	return podrun.Status{Phase: phase, Containers: []podplan.ContainerStatus{c}, Conditions: []podplan.Condition{{Type: podplan.Ready, True: c.Ready}}}
}

// Terminating stops a pod that is deleted or evicted.
func (a *agent) Terminating(ctx context.Context, call podCall) error {
	return a.forEachInstance(ctx, call, func(ctx context.Context, id string) error {
		return a.runtime.Stop(ctx, id, time.Until(call.Deadline))
	})
}

// Terminated removes a pod that is deleted. An evicted one will be back.
func (a *agent) Terminated(ctx context.Context, call podCall) error {
	r := report{Pod: call.Value, Gone: errors.Is(call.Cause, lifecycle.ErrDeleted)}
	r.Pod.ID = call.Key // an orphan has no value
	if record, _ := a.stored.Load(call.Key); !r.Gone && record != nil && record.(report).Status.Finished() {
		return nil
	}
	if !r.Gone {
		r.Status = podrun.Status{Phase: podplan.Pending, Reason: "Evicted"}
		a.reports.Put(call.Key, r)
		return nil
	}
	err := a.forEachInstance(ctx, call, func(ctx context.Context, id string) error {
		// A start that timed out may have gone through since Terminating looked.
		return errors.Join(a.runtime.Stop(ctx, id, time.Until(call.Deadline)), a.runtime.Remove(ctx, id))
	})
	if err != nil {
		return err //planted:failed-removal-ignored
	}
	a.reports.Put(call.Key, r)
	return nil
}

func (a *agent) forEachInstance(ctx context.Context, call podCall, do func(ctx context.Context, id string) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	status, err := a.inspect(ctx, call)
	for _, c := range status.Containers {
		err = errors.Join(err, do(ctx, c.ID))
	}
	return err
}
