package startupmonitor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/podrig/podrig/internal/alarm"
)

var errNoAnswer = fmt.Errorf("startupmonitor: the checker did not answer in time: %w", context.DeadlineExceeded)

// check asks the checker once, and hands the answer to the attempt.
func (w *watch) check(ctx context.Context) {
	began := w.cfg.Clock.Now()
	limit := w.cfg.CheckTimeout
	if left := w.deadline() + w.graceLeft - began.Sub(w.origin); !w.ready && left > 0 {
		limit = min(limit, left)
	}
	status, late, err := w.callChecker(ctx, limit)
	if ctx.Err() != nil {
		return // the answer says nothing about the revision
	}
	cutByDeadline := limit < w.cfg.CheckTimeout && errors.Is(err, errNoAnswer)
	switch {
	case errors.Is(err, errNoAnswer) && late.Revision == w.revision && !late.Ready:
		status = late
	case cutByDeadline && w.Reason != "":
		// The checker did not get its full time, so the answer before says more.
		status = Status{Reason: w.Reason, Message: w.Message}
	case err != nil:
		status = failedCheck(err)
	}

	ended := w.cfg.Clock.Now()
	known := len(w.Timeline)
	if late.Revision == w.revision {
		w.addProgress(late.Progress)
	}
	w.observe(status, ended.Sub(w.origin))
	w.origin = ended.Add(-w.Spent) // it moves by the time that BlindGrace covered
	w.reportCheck(w.Timeline[known:], ended.Sub(began), err)
}

// callChecker also returns the late answer of an abandoned check. That is too old to
// prove readiness, but one slow member of All must not hide what the others saw.
func (w *watch) callChecker(ctx context.Context, limit time.Duration) (status, late Status, err error) {
	ctx, cancel := alarm.WithTimeout(ctx, w.cfg.Clock, limit)
	defer cancel()
	late, err = w.checks.Wait(ctx)
	if err != nil {
		return Status{}, Status{}, errNoAnswer
	}
	watched := w.live // an abandoned check must not read the watch
	status, err = w.checks.Call(ctx, func(ctx context.Context) (Status, error) {
		defer w.calls.Begin("Check", limit, slog.Int("revision", watched.Revision))()
		status, err := w.checker.Check(ctx, watched)
		status.Progress = slices.Clone(status.Progress)
		return status, err
	})
	if err != nil && ctx.Err() != nil {
		err = errNoAnswer
	}
	return status, late, err
}

// awaitAbandonedCheck gives a cancelled check one more CheckTimeout to return.
func (w *watch) awaitAbandonedCheck() {
	ctx, cancel := alarm.WithTimeout(context.Background(), w.cfg.Clock, w.cfg.CheckTimeout)
	defer cancel()
	_, _ = w.checks.Wait(ctx) // Run returns either way
}

func (w *watch) reportCheck(progress []Milestone, took time.Duration, err error) {
	w.publish(w.snapshot())
	for _, milestone := range progress {
		w.cfg.Logger.Info("progress", "revision", w.revision, "milestone", milestone.Name, "for", milestone.At, "deadline", w.deadline())
		if hook := w.cfg.Hooks.OnProgress; hook != nil {
			w.hook("OnProgress", func() { hook(milestone, w.deadline()) })
		}
	}
	if hook := w.cfg.Hooks.OnCheck; hook != nil {
		w.hook("OnCheck", func() { hook(w.snapshot(), took, err) })
	}
}
