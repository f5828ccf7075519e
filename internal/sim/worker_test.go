package sim

import (
	"context"
	"errors"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
	"github.com/podrig/podrig/pleg/probe"
	"github.com/podrig/podrig/pleg/restart"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

var (
	jobFinished    = newEvent("pod finished by itself")
	podRejected    = newEvent("pod rejected")
	refusedLate    = newEvent("pod refused during a shutdown")
	orphanEnded    = newEvent("orphan terminated")
	crashLoop      = newEvent("restart waited for its backoff")
	instancePruned = newEvent("obsolete instance removed")
)

// ending is why a pod will never run again.
type ending struct {
	reason    string
	version   int  // of its spec at the time, or zero if an earlier agent ended it
	delivered bool // the control plane knows
}

func (e *ending) isInherited() bool { return e != nil && e.version == 0 }

// endOf returns "" for a pod that has not ended.
func (a *agent) endOf(id pleg.PodID) (reason string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if e := a.ended[id]; e != nil {
		return e.reason
	}
	return ""
}

// worker is the agent's lifecycle.Handler. It remembers nothing of containers: all
// that stops it from starting one twice is a status newer than its last call.
type worker struct{ *agent }

type call = lifecycle.Call[pleg.PodID, spec]

// Sync takes one step, and asks to be called again.
func (w worker) Sync(ctx context.Context, c call) (lifecycle.Result, error) {
	s := c.Value
	w.checkSync(c)
	if w.endOf(s.id) != "" { // an update crossed with its end
		return lifecycle.Result{Finished: true}, nil
	}
	w.volumes.mount(s)
	status, err := w.statusAfter(ctx, s.id, c.Since)
	if err != nil {
		return lifecycle.Result{}, err
	}
	w.run.ok(w.probes.Sync(status, func(c pleg.ContainerStatus) probe.Container { return w.probesOf(s, c) }))
	w.report(status)

	var result lifecycle.Result
	again, now := lifecycle.Result{Again: true}, w.run.clock.Now()
	for _, name := range s.containerNames() {
		latest, _ := status.LatestContainer(name)
		switch next := w.backoff.Decide(s.policyOf(name), status, name, now); {
		case next.Action == restart.ActionNever:
			return lifecycle.Result{Finished: true, Grace: s.grace}, nil
		case next.Action == restart.ActionStart:
			return again, w.startContainer(ctx, s, status, name)
		case next.Action == restart.ActionWait:
			w.run.count(crashLoop)
			if wait := next.At.Sub(now); result.After == 0 || wait < result.After {
				result.After = wait
			}
		case w.probes.Result(s.id, latest.ID).Failed != "":
			return again, w.do(ctx, "stop container", s.id, func(id pleg.PodID) { w.machine.stopUnhealthy(id, latest.ID) })
		}
	}
	if obsolete := w.backoff.Obsolete(status); len(obsolete) > 0 {
		w.run.count(instancePruned)
		return again, w.do(ctx, "prune", s.id, func(id pleg.PodID) { w.machine.removeContainer(id, obsolete[0].ID) })
	}
	return result, nil
}

func (w worker) startContainer(ctx context.Context, s spec, status pleg.PodStatus, name string) error {
	if err := w.volumes.wait(ctx, s); err != nil {
		return err
	}
	if sandbox, _ := status.LatestSandbox(); sandbox.State != pleg.StateRunning {
		if err := w.do(ctx, "start sandbox", s.id, w.machine.startSandbox); err != nil {
			return err
		}
	}
	return w.link.try(ctx, "start", s.id, func() error {
		return w.act(func() error { return w.machine.startContainer(s.id, name) })
	})
}

// do makes a change that the machine never refuses.
func (w worker) do(ctx context.Context, op plegtest.Op, id pleg.PodID, change func(pleg.PodID)) error {
	return w.link.try(ctx, op, id, func() error {
		return w.act(func() error { change(id); return nil })
	})
}

func (w worker) report(status pleg.PodStatus) {
	containers := summarize(status, func(id string) bool { return w.probes.Result(status.ID, id).Ready })
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended[status.ID] == nil {
		w.reportLocked(status.ID, report{containers: containers})
	}
}

func (w worker) Terminating(ctx context.Context, c call) error {
	w.noteCause(c)
	w.probes.Terminate(c.Key)
	status, err := w.statusAfter(ctx, c.Key, c.Since)
	if err != nil || status.Empty() {
		return err
	}
	if runs(status, "") {
		grace, cancel := alarm.WithDeadline(ctx, w.run.clock, c.Deadline)
		defer cancel()
		s := w.cluster.lookUp(c.Key)
		if s.name == appName {
			w.proxy.preStop(grace)
		}
		if s.stubborn {
			<-grace.Done()
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return w.do(ctx, "stop", c.Key, w.machine.stopSandboxes)
}

// Terminated removes nothing of a pod that exists until the control plane knows how it
// ended. Up to then, the runtime has the only record of that.
func (w worker) Terminated(ctx context.Context, c call) error {
	w.probes.Remove(c.Key)
	status, err := w.statusAfter(ctx, c.Key, c.Since)
	if err != nil {
		return err
	}
	w.report(status)
	if known := w.reportEnd(status); !known {
		return errors.New("the last status has not been delivered")
	}
	// After a shutdown the next agent restarts the containers, and goes on counting them.
	if !errors.Is(c.Cause, lifecycle.ErrShutdown) && !status.Empty() {
		if err := w.do(ctx, "remove", c.Key, w.machine.removePod); err != nil {
			return err
		}
	}
	w.volumes.unmount(c.Key)
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.adopted, c.Key)
	return nil
}

// reportEnd returns false while the control plane has yet to learn that the pod has ended.
func (w worker) reportEnd(status pleg.PodStatus) (known bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	e := w.ended[status.ID]
	if _, exists := w.wanted[status.ID]; !exists || e == nil || e.delivered {
		return true
	}
	w.reportLocked(status.ID, report{containers: summarize(status, func(string) bool { return false }), ended: e.reason})
	return false
}

// noteCause checks why a pod terminates, and remembers a cause that is for good.
func (w worker) noteCause(c call) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var (
		evicted  *admission.EvictedError
		rejected *eviction.RejectionError
	)
	_, exists := w.wanted[c.Key]
	static := w.cluster.lookUp(c.Key).static
	end := func(reason string, e event) {
		if w.ended[c.Key] == nil {
			w.run.count(e)
			w.ended[c.Key] = &ending{reason: reason, version: c.Value.version}
		}
	}
	switch {
	case errors.As(c.Cause, &evicted):
		if static {
			w.run.violate(staticEvicted, "%s: %v", c.Key, evicted)
		}
		end(evicted.Reason, kindOf(evicted.Eviction))
	case errors.As(c.Cause, &rejected):
		end(rejected.Reason, podRejected)
	case errors.Is(c.Cause, lifecycle.ErrFinished):
		end("Finished", jobFinished)
	case errors.Is(c.Cause, lifecycle.ErrShutdown) && !w.shutdownAt.IsZero():
	// A static pod may have been deleted and have come back.
	case errors.Is(c.Cause, lifecycle.ErrDeleted) && (!exists || static || w.ended[c.Key] != nil):
		w.run.countIf(w.adopted[c.Key] && !c.HasValue, orphanEnded)
	default:
		w.run.violate(brokenPromise, "%s terminates with the cause %v", c.Key, c.Cause)
	}
}

// checkSync sees to it that only a pod that may start is synced.
func (w worker) checkSync(c call) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if e := w.ended[c.Key]; e != nil && e.version == c.Value.version {
		w.run.violate(brokenPromise, "%s was started again after its end (%s)", c.Key, e.reason)
	}
	// A pod that is admitted in the very instant may have come first.
	if !c.Synced && !w.adopted[c.Key] && !w.shutdownAt.IsZero() && w.run.clock.Since(w.shutdownAt) > 0 {
		w.run.violate(lateStart, "%s, %v into the shutdown", c.Key, w.run.clock.Since(w.shutdownAt))
	}
}

func (a *agent) checkRejection(id pleg.PodID, s spec, rejection eviction.RejectionError) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case rejection.Reason == admission.ReasonShutdown:
		a.run.count(refusedLate)
	case a.adopted[id] && !rejection.Retry:
		a.run.violate(brokenPromise, "the adopted pod %s was refused: %v", id, &rejection)
	case s.static && (!rejection.Retry || rejection.Reason == eviction.ReasonEvicted):
		a.run.violate(brokenPromise, "the static pod %s was refused: %v", id, &rejection)
	}
}

func (w worker) probesOf(s spec, c pleg.ContainerStatus) probe.Container {
	if !s.probed || c.Name != "main" {
		return probe.Container{}
	}
	p := probe.Probe{
		Check:  func(ctx context.Context) error { return w.machine.ping(ctx, c.ID) },
		Period: w.run.dice(c.ID).about(4 * time.Second), FailureThreshold: 2,
	}
	return probe.Container{Startup: p, Liveness: p, Readiness: p}
}
