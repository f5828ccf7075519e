package startupmonitor

import (
	"context"
	"errors"
	"fmt"
)

// act carries out the verdict. Each step may be repeated after a crash.
func (w *watch) act(ctx context.Context) (Result, error) {
	if err := ctx.Err(); err != nil {
		return Result{}, fmt.Errorf("about to act on the verdict %s: %w", w.Verdict, err)
	}
	if w.Verdict == OutcomePromoted {
		return w.promote(ctx)
	}
	return w.fallBack(ctx)
}

func (w *watch) promote(ctx context.Context) (Result, error) {
	if !w.cfg.ReportOnly {
		if err := w.store.Promote(ctx, w.live); errors.Is(err, ErrSuperseded) {
			return w.superseded(ctx)
		} else if err != nil {
			return Result{}, fmt.Errorf("promote: %w", err)
		}
	}
	return w.finish(ctx, OutcomePromoted)
}

func (w *watch) fallBack(ctx context.Context) (Result, error) {
	var live Live
	var err error
	if w.cfg.ReportOnly {
		live.Revision, err = w.store.FallbackTarget(ctx, w.revision)
	} else {
		live, err = w.store.FallBack(ctx, w.live, w.Reason, w.Message)
	}
	switch {
	case errors.Is(err, ErrSuperseded):
		return w.superseded(ctx)
	case errors.Is(err, ErrNoFallback):
		if w.live.Install == "" {
			w.live = Live{}
		}
		if w.Verdict == OutcomeRefused {
			return w.finish(ctx, OutcomeRefused)
		}
		return w.finish(ctx, OutcomeNoFallback)
	case err != nil:
		return Result{}, fmt.Errorf("fall back: %w", err)
	}
	w.live = live
	return w.finishFallback(ctx)
}

func (w *watch) finishFallback(ctx context.Context) (Result, error) {
	w.Install = "" // even the same bytes are a new attempt from here on
	w.save(ctx)
	return w.finish(ctx, w.Verdict)
}

func (w *watch) finish(ctx context.Context, outcome Outcome) (Result, error) {
	if !w.cfg.ReportOnly {
		// After a newer install, the manifest is that one's monitor.
		if err := w.store.RemoveMonitor(ctx, w.live); err != nil && !errors.Is(err, ErrSuperseded) {
			return Result{}, fmt.Errorf("remove the monitor's manifest after %s: %w", outcome, err)
		}
	}
	return w.result(outcome, w.live.Revision), nil
}

func (w *watch) superseded(ctx context.Context) (Result, error) {
	live, err := w.store.Live(ctx)
	if err != nil {
		return Result{}, fmt.Errorf("read the manifest that superseded it: %w", err)
	}
	return w.result(OutcomeSuperseded, live.Revision), nil
}

func (w *watch) result(outcome Outcome, live int) Result {
	return Result{
		Outcome: outcome, Revision: w.revision, LiveRevision: live, Attempt: w.Attempts,
		Reason: w.Reason, Message: w.Message, Spent: w.Spent, Timeline: w.Timeline, StateErr: w.stateErr,
	}
}
