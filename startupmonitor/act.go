package startupmonitor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/backoff"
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
		err := w.retry(ctx, "Promote", func() error { return w.store.Promote(ctx, w.live) })
		if errors.Is(err, ErrSuperseded) {
			return w.superseded(ctx)
		}
		if err != nil {
			return Result{}, fmt.Errorf("promote: %w", err)
		}
	}
	return w.finish(ctx, OutcomePromoted)
}

func (w *watch) fallBack(ctx context.Context) (Result, error) {
	var live Live
	err := w.retry(ctx, "FallBack", func() (err error) {
		if w.cfg.ReportOnly {
			live.Revision, err = w.store.FallbackTarget(ctx, w.revision)
		} else {
			live, err = w.store.FallBack(ctx, w.live, w.Reason, w.Message)
		}
		return err
	})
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
		err := w.retry(ctx, "RemoveMonitor", func() error { return w.store.RemoveMonitor(ctx, w.live) })
		if err != nil && !errors.Is(err, ErrSuperseded) {
			return Result{}, fmt.Errorf("remove the monitor's manifest after %s: %w", outcome, err)
		}
	}
	return w.result(outcome, w.live.Revision), nil
}

func (w *watch) superseded(ctx context.Context) (Result, error) {
	if err := w.readLive(ctx); err != nil {
		return Result{}, fmt.Errorf("read the manifest that superseded it: %w", err)
	}
	if w.Verdict != "" && w.Failed && w.live.FallbackFor == w.revision {
		return w.finishFallback(ctx) // a try that reported an error had made the change
	}
	return w.result(OutcomeSuperseded, w.live.Revision), nil
}

func (w *watch) result(outcome Outcome, live int) Result {
	return Result{
		Outcome: outcome, Revision: w.revision, LiveRevision: live, Attempt: w.Attempts,
		Reason: w.Reason, Message: w.Message, Blind: w.checkFailed(),
		Spent: w.Spent, Timeline: w.Timeline, StateErr: w.stateErr,
	}
}

// retry repeats a call of the store that the job cannot do without, until it
// gives an answer or Config.StoreRetryTimeout has passed.
func (w *watch) retry(ctx context.Context, name string, call func() error) error {
	delays := backoff.Policy{Initial: 100 * time.Millisecond, Max: 5 * time.Second, NoJitter: true}
	start := w.cfg.Clock.Now()
	for failures := 1; ; failures++ {
		err := w.call(name, 0, call)
		if err == nil || errors.Is(err, ErrSuperseded) || errors.Is(err, ErrNoFallback) || errors.Is(err, ErrNewerState) {
			return err
		}
		left := w.cfg.StoreRetryTimeout - w.cfg.Clock.Since(start)
		if left <= 0 {
			return err
		}
		if ctx.Err() == nil {
			w.cfg.Logger.Warn("the store failed; trying again", "call", name, "revision", w.revision, "err", err)
		}
		wake := w.cfg.Clock.Now().Add(min(delays.Delay(failures), left))
		if stopped := alarm.Sleep(ctx, w.cfg.Clock, wake); stopped != nil {
			return fmt.Errorf("%w; the store's last error: %w", stopped, err)
		}
	}
}
