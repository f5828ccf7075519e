package startupmonitor

// Internals. Each call of Run makes a watch, which only Run's goroutine touches.
// The watch finds out where the job stands (run), feeds the checker's answers to
// an attempt until that has a verdict (poll, check.go), and carries the verdict out (act.go).
// Each check runs in a goroutine of its own, and the watch waits for it.
// Only a check that outlasts its time is left running. The one lock is Monitor.mu,
// which is never held during a call.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/internal/overdue"
)

// storeTimeout limits the wait for the installer's lock in the steps that a
// watch can do without, so that checks go on while someone else holds it.
const storeTimeout = time.Second

// watch is one call of Run.
type watch struct {
	attempt
	store   Store
	checker Checker
	publish func(Snapshot)
	calls   *overdue.Tracker
	checks  guard.Serial[Status]

	live       Live
	origin     time.Time // the instant at which Spent would have been zero
	unreadable bool      // the stored record is unknown, and must not be overwritten
	stateErr   error
}

func (w *watch) run(ctx context.Context) (Result, error) {
	if err := w.findLive(ctx); err != nil {
		return Result{}, fmt.Errorf("read the live manifest: %w", err)
	}
	w.revision = cmp.Or(w.revision, w.live.FallbackFor, w.live.Revision)
	if w.revision == 0 {
		return Result{}, errors.New("no revision is installed")
	}
	missing := w.live == Live{}
	fellBack := w.live.FallbackFor == w.revision
	installed := w.live.Revision == w.revision && w.live.FallbackFor == 0
	if !missing && !fellBack && !installed {
		w.recoverStore(ctx)
		return w.result(OutcomeSuperseded, w.live.Revision), nil
	}
	if err := w.load(ctx); err != nil {
		return Result{}, err
	}

	switch {
	case installed:
		w.beginOrResume(ctx)
	case fellBack:
		if w.Verdict != OutcomeFellBack && w.Verdict != OutcomeRefused { // not saved, or not this monitor's work
			w.failUnwatched(w.live.Reason, w.live.Message)
		}
		w.recoverStore(ctx)
		return w.finishFallback(ctx)
	case w.Verdict == OutcomePromoted: // whoever removed the manifest, the revision did not fail
		return w.result(OutcomeSuperseded, 0), nil
	default:
		w.live.Revision = w.revision
		w.failUnwatched(ReasonManifestMissing, "the live manifest is missing or torn")
	}
	if w.Verdict == "" || w.Verdict == OutcomePromoted {
		w.recoverStore(ctx)
	}
	if w.Verdict == "" {
		err := w.poll(ctx)
		if errors.Is(err, ErrSuperseded) {
			return w.superseded(ctx)
		}
		if err != nil {
			return Result{}, err
		}
	}
	return w.act(ctx)
}

// beginOrResume counts this start, unless the live install has its verdict already.
func (w *watch) beginOrResume(ctx context.Context) {
	if w.Install != w.live.Install {
		w.begin(w.live.Install)
	} else if w.Verdict != "" {
		return
	}
	if w.Verdict == "" && !w.cfg.ReportOnly {
		w.start()
	}
	w.save(ctx) // before Recover or a check, either of which may end this process
}

// call calls the store, and warns if that is overdue.
func (w *watch) call(name string, timeout time.Duration, f func() error) error {
	defer w.calls.Begin(name, timeout, slog.Int("revision", w.revision))()
	return f()
}

// hook calls one of Config.Hooks.
func (w *watch) hook(name string, hook func()) {
	defer w.calls.Begin(name, 0, slog.Int("revision", w.revision))()
	guard.Hook(w.cfg.Logger, name, hook)
}

// recoverStore only logs a failure. A revision that could not be started will
// fail its checks, and then needs this watch to fall back.
func (w *watch) recoverStore(ctx context.Context) {
	store, ok := w.store.(Recoverer)
	if !ok || w.cfg.ReportOnly {
		return
	}
	if err := w.call("Recover", 0, func() error { return store.Recover(ctx) }); err != nil {
		w.cfg.Logger.Warn("the store could not finish an interrupted change", "revision", w.revision, "err", err)
	}
}

// findLive looks twice at a missing manifest, because an installer that runs
// with no lock may have removed it only to write it again.
func (w *watch) findLive(ctx context.Context) error {
	if err := w.readLive(ctx); err != nil || w.live != (Live{}) {
		return err
	}
	if err := alarm.Sleep(ctx, w.cfg.Clock, w.cfg.Clock.Now().Add(w.cfg.PollPeriod)); err != nil {
		return err
	}
	return w.readLive(ctx)
}

func (w *watch) readLive(ctx context.Context) error {
	return w.retry(ctx, "Live", func() (err error) {
		w.live, err = w.store.Live(ctx)
		return err
	})
}

// poll returns nil when there is a verdict.
func (w *watch) poll(ctx context.Context) error {
	began := w.cfg.Clock.Now()
	w.origin = began.Add(-w.Spent)
	w.grantGrace()
	w.publish(w.snapshot())
	w.cfg.Logger.Info("watching", "revision", w.revision, "attempt", w.Attempts, "for", w.Spent, "deadline", w.deadline())
	if hook := w.cfg.Hooks.OnStart; hook != nil {
		w.hook("OnStart", func() { hook(w.snapshot()) })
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
		if err := alarm.Sleep(ctx, w.cfg.Clock, w.origin.Add(w.nextCheck())); err != nil {
			w.advance(w.cfg.Clock.Since(w.origin))
			w.pause(w.cfg.Clock.Since(began))
			if ctx := context.WithoutCancel(ctx); !w.replaced(ctx) {
				w.save(ctx)
			}
			return fmt.Errorf("still waiting for readiness after %v: %w", w.Spent.Round(time.Millisecond), err)
		}
	}
}

// replaced is only an early exit. The store compares again before any change.
func (w *watch) replaced(ctx context.Context) bool {
	ctx, cancel := alarm.WithTimeout(ctx, w.cfg.Clock, storeTimeout)
	defer cancel()
	var live Live
	err := w.call("Live", storeTimeout, func() (err error) {
		live, err = w.store.Live(ctx)
		return err
	})
	return err == nil && live != Live{} && live != w.live
}

func (w *watch) load(ctx context.Context) error {
	var record Record
	err := w.call("Record", 0, func() (err error) {
		record, err = w.store.Record(ctx, w.revision)
		return err
	})
	switch {
	case err == nil:
		w.Record = record
	case errors.Is(err, ErrNewerState) || ctx.Err() != nil:
		return fmt.Errorf("read the record: %w", err)
	default:
		w.unreadable = true
		w.reportStateError(err)
	}
	return nil
}

func (w *watch) save(ctx context.Context) {
	if w.cfg.ReportOnly || w.unreadable {
		return
	}
	limited, cancel := alarm.WithTimeout(ctx, w.cfg.Clock, storeTimeout)
	defer cancel()
	record := w.Record
	record.Timeline = slices.Clone(record.Timeline)
	err := w.call("SetRecord", storeTimeout, func() error { return w.store.SetRecord(limited, w.revision, record) })
	if err != nil && ctx.Err() == nil {
		w.reportStateError(err)
	}
}

func (w *watch) reportStateError(err error) {
	if w.stateErr == nil {
		w.cfg.Logger.Warn("the attempt is not being recorded", "revision", w.revision, "err", err)
	}
	w.stateErr = err
	if hook := w.cfg.Hooks.OnStateError; hook != nil {
		w.hook("OnStateError", func() { hook(err) })
	}
}
