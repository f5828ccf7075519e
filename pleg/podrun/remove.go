package podrun

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
)

const (
	// removalRetries is how often a removal fails before it stops holding up a successor or a shutdown.
	removalRetries = 2
	// removalPeriod is how often a deleted pod's removal is tried after that.
	removalPeriod = 10 * time.Second
)

// remove takes a deleted or evicted pod out of the runtime.
func (w *worker[C]) remove(ctx context.Context, call workerCall[C]) error {
	// The exits have to be stored before the runtime forgets them, unless only this can make room for that.
	err := w.commit(ctx, call.Value)
	if err != nil && !errors.Is(err, syscall.ENOSPC) {
		return err
	}
	for _, cancel := range w.running {
		cancel()
	}
	done := w.stage("", "the runtime to remove it")
	err = w.removeFromRuntime(ctx, w.entry)
	done()
	w.readAfter = w.cfg.Clock.Now()
	switch {
	case err == nil && w.Deleted:
		w.event(Event{Reason: "Removed", Message: "Nothing is left of the pod."})
		w.finishDeletion()
		return nil
	case err == nil:
		return w.commit(ctx, call.Value)
	case ctx.Err() != nil:
		return err
	}
	w.event(Event{Reason: "FailedRemove", Message: err.Error(), Warning: true})
	w.showFailure("its removal", err)
	if call.Failures < removalRetries && !errors.Is(err, errStartedLate) && !w.removalFailed {
		return err
	}
	w.removalFailed = true
	w.mu.Lock()
	defer w.mu.Unlock()
	if d := w.entry.deletion; d != nil {
		w.entry.deletion = &deletion{grace: d.grace, deadline: d.deadline, retry: w.cfg.Clock.Now().Add(removalPeriod)}
	}
	return nil // each list of the runtime looks for what is left
}

var errStartedLate = errors.New("a start that was given up has gone through since")

func (r *Runner[C]) removeFromRuntime(ctx context.Context, e *entry[C]) error {
	remove := func(name string, f func(context.Context) error) error {
		return r.call(ctx, name, r.cfg.CallTimeout, e, f)
	}
	// The last step has just read the pod, so the cache is as good as an inspect.
	status, _ := r.statuses.Get(e.id)
	if runs(pleg.Pod{Containers: status.Summary().Containers}) {
		return errStartedLate
	}
	var errs []error
	if r.can.remover != nil {
		errs = append(errs, remove("RemovePod", func(ctx context.Context) error { return r.can.remover.RemovePod(ctx, e.id) }))
	} else {
		for _, c := range status.Containers {
			errs = append(errs, remove("Remove", func(ctx context.Context) error { return r.runtime.Remove(ctx, c.ID) }))
		}
		for _, s := range status.Sandboxes {
			errs = append(errs, remove("RemoveSandbox", func(ctx context.Context) error { return r.can.sandboxer.RemoveSandbox(ctx, s.ID) }))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	status, err := r.statuses.GetNewerThan(ctx, e.id, r.cfg.Clock.Now())
	if err == nil && len(status.Containers)+len(status.Sandboxes) > 0 {
		return errors.New("the runtime still has the pod")
	}
	return err
}

// finishDeletion starts the pod anew if it is wanted again, and otherwise reports that it is gone.
func (w *worker[C]) finishDeletion() {
	w.mu.Lock()
	defer w.mu.Unlock()
	e := w.entry
	delete(w.deleting, e.id)
	e.deletion, e.restart, e.lists = nil, nil, w.lists
	switch {
	case e.want != nil:
		w.renewLocked(e, e.want)
		w.runLocked(e)
	case w.stray:
		delete(w.pods, e.id)
	default:
		e.gone = true
		w.reports.Put(e.id, Report[C]{Pod: e.shown.Pod, Status: e.status, Gone: true})
	}
	e.notifyLocked()
}

// reclaim frees the disk that dead containers and finished pods hold, and then asks the
// runtime for more. Eviction calls it before it stops a pod.
func (r *Runner[C]) reclaim(ctx context.Context, _ eviction.Signal) error {
	r.mu.Lock()
	pods := maps.Clone(r.pods)
	r.mu.Unlock()
	var errs []error
	for _, id := range slices.Sorted(maps.Keys(pods)) {
		if err := r.reclaimPod(ctx, pods[id]); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", r.shownOf(pods[id]).title(), err))
		}
	}
	if r.can.reclaimer != nil {
		errs = append(errs, r.call(ctx, "Reclaim", r.cfg.CallTimeout, nil, r.can.reclaimer.Reclaim))
	}
	return errors.Join(errs...)
}

// reclaimPod runs beside the pod's worker, and removes only what the record has.
func (r *Runner[C]) reclaimPod(ctx context.Context, e *entry[C]) error {
	status, _ := r.statuses.Get(e.id)
	var errs []error
	for _, c := range status.Containers {
		if latest, _ := status.LatestContainer(c.Name); c.State == pleg.StateExited && c.ID != latest.ID && latest.State != pleg.StateCreated {
			errs = append(errs, r.call(ctx, "Remove", r.cfg.CallTimeout, e, func(ctx context.Context) error { return r.runtime.Remove(ctx, c.ID) }))
		}
	}
	// A new pod with this ID saves its record before it starts, and so waits for its turn.
	errs = append(errs, e.exclusively(ctx, func() error {
		r.mu.Lock()
		finished := e.status.Finished() && e.deletion == nil && !e.gone
		r.mu.Unlock()
		if !finished || status.Empty() {
			return nil
		}
		return r.removeFromRuntime(ctx, e)
	}))
	return errors.Join(errs...)
}
