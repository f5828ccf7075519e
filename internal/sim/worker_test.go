package sim

import (
	"context"
	"errors"
	"time"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

var jobFinished = newEvent("pod finished by itself")

// worker is the agent's lifecycle.Handler. It keeps no state: all that stops it
// from starting a container twice is a status newer than its last call.
type worker struct{ *agent }

type call = lifecycle.Call[pleg.PodID, spec]

func (w worker) Sync(ctx context.Context, c call) (lifecycle.Result, error) {
	// A static pod is admitted here, once it has its name. Any sooner, and the end
	// of an earlier life of the same key would release the reservation.
	if c.Value.static {
		if err := w.admit(ctx, c.Value); err != nil {
			return lifecycle.Result{}, err
		}
	}
	if err := w.storage.mount(ctx, c.Value); err != nil {
		return lifecycle.Result{}, err
	}
	status, err := w.statusAfter(ctx, c.Key, c.Since)
	if err != nil {
		return lifecycle.Result{}, err
	}
	if main, _ := status.LatestContainer("main"); c.Value.job && main.State == pleg.StateExited {
		w.run.count(jobFinished)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.ended[c.Key] = true
		return lifecycle.Result{Finished: true, Grace: c.Value.grace}, nil
	}
	return lifecycle.Result{}, w.startMissing(ctx, c.Value, status)
}

func (w worker) startMissing(ctx context.Context, s spec, status pleg.PodStatus) error {
	if sandbox, _ := status.LatestSandbox(); sandbox.State != pleg.StateRunning {
		if err := w.link.do(ctx, "start sandbox", s.id, w.machine.startSandbox); err != nil {
			return err
		}
	}
	for _, name := range s.containerNames() {
		if !runs(status, name) {
			if err := w.link.try(ctx, "start", s.id, func() error { return w.machine.startContainer(s.id, name) }); err != nil {
				return err
			}
		}
	}
	for _, c := range status.Containers {
		if latest, _ := status.LatestContainer(c.Name); c.ID != latest.ID {
			return w.link.do(ctx, "prune", s.id, func(id pleg.PodID) { w.machine.removeContainer(id, c.ID) })
		}
	}
	return nil
}

func (w worker) Terminating(ctx context.Context, c call) error {
	status, err := w.statusAfter(ctx, c.Key, c.Since)
	if err != nil || status.Empty() {
		return err
	}
	if runs(status, "") {
		grace, cancel := context.WithDeadline(ctx, c.Deadline)
		defer cancel()
		if c.Value.name == appName {
			w.proxy.preStop(grace)
		}
		if c.Value.stubborn {
			<-grace.Done()
		}
	}
	if err := w.link.do(ctx, "stop", c.Key, w.machine.stopSandboxes); err != nil {
		return err
	}
	if status, err = w.statusAfter(ctx, c.Key, time.Now()); err == nil && runs(status, "") {
		return errors.New("still running")
	}
	return err
}

func (w worker) Terminated(ctx context.Context, c call) error {
	if err := w.link.do(ctx, "remove", c.Key, w.machine.removePod); err != nil {
		return err
	}
	if err := w.storage.unmount(ctx, c.Value); err != nil {
		return err
	}
	w.ledger.Release(string(c.Key))
	return nil
}
