package startupmonitor

import (
	"context"
	"errors"
	"fmt"
)

// act carries out the verdict. Each step may be repeated after a crash.
func (w *watch) act(ctx context.Context) (Outcome, error) {
	if err := ctx.Err(); err != nil {
		return Outcome{}, fmt.Errorf("about to act on the verdict %s: %w", w.Verdict, err)
	}
	if w.Verdict == Promoted {
		return w.promote(ctx)
	}
	return w.fallBack(ctx)
}

func (w *watch) promote(ctx context.Context) (Outcome, error) {
	if !w.cfg.ReportOnly {
		if err := w.store.Promote(ctx, w.live); errors.Is(err, ErrSuperseded) {
			return w.superseded(ctx)
		} else if err != nil {
			return Outcome{}, fmt.Errorf("promote: %w", err)
		}
	}
	return w.finish(ctx, Promoted)
}

func (w *watch) fallBack(ctx context.Context) (Outcome, error) {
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
		if w.Verdict == Refused {
			return w.finish(ctx, Refused)
		}
		return w.finish(ctx, NoFallback)
	case err != nil:
		return Outcome{}, fmt.Errorf("fall back: %w", err)
	}
	w.live = live
	return w.finishFallback(ctx)
}

func (w *watch) finishFallback(ctx context.Context) (Outcome, error) {
	w.Install = "" // even the same bytes are a new attempt from here on
	w.save(ctx)
	return w.finish(ctx, w.Verdict)
}

func (w *watch) finish(ctx context.Context, result Result) (Outcome, error) {
	if !w.cfg.ReportOnly {
		// After a newer install, the manifest is that one's monitor.
		if err := w.store.RemoveMonitor(ctx, w.live); err != nil && !errors.Is(err, ErrSuperseded) {
			return Outcome{}, fmt.Errorf("remove the monitor's manifest after %s: %w", result, err)
		}
	}
	return w.outcome(result, w.live.Revision), nil
}

func (w *watch) superseded(ctx context.Context) (Outcome, error) {
	live, err := w.store.Live(ctx)
	if err != nil {
		return Outcome{}, fmt.Errorf("read the manifest that superseded it: %w", err)
	}
	return w.outcome(Superseded, live.Revision), nil
}

func (w *watch) outcome(result Result, live int) Outcome {
	return Outcome{
		Result: result, Revision: w.revision, LiveRevision: live, Attempt: w.Attempts,
		Reason: w.Reason, Message: w.Message, Spent: w.Spent, Timeline: w.Timeline, StateErr: w.stateErr,
	}
}
