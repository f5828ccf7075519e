package startupmonitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/podrig/podrig/internal/alarm"
)

// storeTimeout limits the wait for the installer's lock in the steps that a
// watch can do without, so that checks go on while someone else holds it.
const storeTimeout = time.Second

// watch is one call of Run.
type watch struct {
	attempt
	monitor *Monitor
	store   Store
	prober  prober

	live     Live
	origin   time.Time // when the attempt would have begun, had it never paused
	unread   bool      // the stored record is unknown, and must not be overwritten
	stateErr error
}

func (w *watch) run(ctx context.Context) (Result, error) {
	if err := w.findLive(ctx); err != nil {
		return Result{}, fmt.Errorf("read the live manifest: %w", err)
	}
	if w.revision = cmp.Or(w.revision, w.live.FallbackFor, w.live.Revision); w.revision == 0 {
		return Result{}, errors.New("no revision is installed")
	}
	missing, fellBack := w.live == Live{}, w.live.FallbackFor == w.revision
	if !missing && !fellBack && (w.live.Revision != w.revision || w.live.FallbackFor != 0) {
		return w.result(OutcomeSuperseded, w.live.Revision), nil
	}
	if err := w.load(ctx); err != nil {
		return Result{}, err
	}

	switch {
	case fellBack:
		if w.Verdict != OutcomeFellBack && w.Verdict != OutcomeRefused { // not saved, or another monitor's work
			w.Attempts = max(w.Attempts, 1)
			w.fail(w.live.Reason, w.live.Message)
		}
		return w.finishFallback(ctx)
	case missing && w.Verdict == OutcomePromoted: // whoever removed it, the revision did not fail
		return w.result(OutcomeSuperseded, 0), nil
	case missing:
		w.live.Revision, w.Attempts = w.revision, max(w.Attempts, 1)
		w.fail(ReasonManifestMissing, "the live manifest is missing or torn")
	case w.Install != w.live.Install:
		w.begin(w.live.Install)
		w.save(ctx)
	}
	if w.Verdict == "" {
		if err := w.poll(ctx); errors.Is(err, ErrSuperseded) {
			return w.superseded(ctx)
		} else if err != nil {
			return Result{}, err
		}
	}
	return w.act(ctx)
}

// findLive looks twice at a missing manifest, because an installer that runs
// with no lock may have removed it only to write it again.
func (w *watch) findLive(ctx context.Context) (err error) {
	if w.live, err = w.store.Live(ctx); err != nil || w.live != (Live{}) {
		return err
	}
	if err := alarm.Sleep(ctx, w.cfg.Clock, w.cfg.Clock.Now().Add(w.cfg.PollPeriod)); err != nil {
		return err
	}
	w.live, err = w.store.Live(ctx)
	return err
}

// poll returns nil when there is a verdict.
func (w *watch) poll(ctx context.Context) error {
	clock := w.cfg.Clock
	w.origin = clock.Now().Add(-w.Spent)
	w.monitor.publish(w.snapshot())
	w.cfg.Logger.Info("watching", "revision", w.revision, "attempt", w.Attempts, "spent", w.Spent, "deadline", w.deadline())
	if w.cfg.Hooks.OnStart != nil {
		w.cfg.Hooks.OnStart(w.snapshot())
	}
	for {
		w.check(ctx)
		if w.replaced(ctx) {
			return ErrSuperseded
		}
		w.save(ctx)
		if w.Verdict != "" {
			return nil
		}
		next := min(w.Spent+min(w.cfg.PollPeriod, forever), w.due())
		if err := alarm.Sleep(ctx, clock, w.origin.Add(next)); err != nil {
			w.Spent = max(w.Spent, clock.Since(w.origin))
			if ctx := context.WithoutCancel(ctx); !w.replaced(ctx) {
				w.save(ctx)
			}
			return fmt.Errorf("still waiting for readiness after %v: %w", w.Spent.Round(time.Millisecond), err)
		}
	}
}

func (w *watch) check(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	began := w.cfg.Clock.Now()
	limit, cutShort := w.cfg.CheckTimeout, false
	if left := w.deadline() - began.Sub(w.origin); !w.ready && left > 0 && left < limit {
		limit, cutShort = left, true
	}
	got, late := w.prober.check(ctx, w.live, limit)
	took := w.cfg.Clock.Since(began)
	if ctx.Err() != nil {
		return // the answer says nothing about the revision
	}
	if cutShort && errors.Is(got.err, errNoAnswer) && w.Reason != "" {
		got.status = Status{Reason: w.Reason, Message: w.Message} // more use than our own impatience
	} else if got.err != nil {
		got.status = failedCheck(got.err)
	}
	known := len(w.Timeline)
	w.addProgress(late)
	w.observe(got.status, max(w.Spent, w.cfg.Clock.Since(w.origin)))

	w.monitor.publish(w.snapshot())
	for _, milestone := range w.Timeline[known:] {
		w.cfg.Logger.Info("progress", "revision", w.revision, "milestone", milestone.Name, "at", milestone.At, "deadline", w.deadline())
		if w.cfg.Hooks.OnProgress != nil {
			w.cfg.Hooks.OnProgress(milestone, w.deadline())
		}
	}
	if w.cfg.Hooks.OnCheck != nil {
		w.cfg.Hooks.OnCheck(w.snapshot(), took, got.err)
	}
}

// replaced is only an early exit. The store compares again before any change.
func (w *watch) replaced(ctx context.Context) bool {
	ctx, cancel := alarm.WithTimeout(ctx, w.cfg.Clock, storeTimeout)
	defer cancel()
	live, err := w.store.Live(ctx)
	return err == nil && live != Live{} && live != w.live
}

func (w *watch) load(ctx context.Context) error {
	record, err := w.store.Record(ctx, w.revision)
	switch {
	case err == nil:
		w.Record = record
	case errors.Is(err, ErrNewerState) || ctx.Err() != nil:
		return fmt.Errorf("read the record: %w", err)
	default:
		w.unread = true
		w.reportState(err)
	}
	return nil
}

func (w *watch) save(ctx context.Context) {
	if w.cfg.ReportOnly || w.unread {
		return
	}
	limited, cancel := alarm.WithTimeout(ctx, w.cfg.Clock, storeTimeout)
	defer cancel()
	record := w.Record
	record.Timeline = slices.Clone(record.Timeline)
	if err := w.store.SetRecord(limited, w.revision, record); err != nil && ctx.Err() == nil {
		w.reportState(err)
	}
}

func (w *watch) reportState(err error) {
	if w.stateErr == nil {
		w.cfg.Logger.Warn("the attempt is not being recorded", "revision", w.revision, "err", err)
	}
	w.stateErr = err
	if w.cfg.Hooks.OnStateError != nil {
		w.cfg.Hooks.OnStateError(err)
	}
}
