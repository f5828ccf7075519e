package drain

import (
	"context"
	"net/http"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
)

// restart is the wait for the application to come back.
type restart struct {
	resumeAt  time.Time // from here on, a check that passes is of the new application
	nextCheck time.Time
	sawDown   bool   // a check has failed
	lastError string // of the last check that failed
}

// PreStopHandler serves the application's preStop hook, on any path. It drains,
// answers 200, and serves again when the application is back; see the package
// comment. A drain that was reset or timed out is answered with 503 and the cause.
//
// It belongs on an admin port, and never behind [Drainer.Handler].
func (d *Drainer) PreStopHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := d.wait(r.Context(), CallPreStop); err != nil {
			d.cfg.Logger.Warn("drain: preStop ended early", "error", err)
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
}

// advanceRestartLocked serves again or starts a check if that is due, and
// returns when to look again.
func (d *Drainer) advanceRestartLocked() deadline {
	r := d.restart
	now := d.cfg.Clock.Now()
	switch {
	case d.cfg.HealthCheck == nil && now.Before(r.resumeAt):
		return deadline{r.resumeAt, true}
	case d.cfg.HealthCheck == nil:
		d.setStateLocked(StateServing)
	case d.cancelCheck != nil: // even a check of an earlier restart has to return first
	case now.Before(r.nextCheck):
		return deadline{r.nextCheck, true}
	default:
		d.startCheckLocked(r, now)
	}
	return deadline{}
}

func (d *Drainer) startCheckLocked(r *restart, began time.Time) {
	ctx, cancel := alarm.WithLimit(context.Background(), d.cfg.Clock, d.cfg.HealthCheckTimeout)
	d.cancelCheck = cancel
	go guard.Run(func() error { return d.cfg.HealthCheck(ctx) }, func(err error) {
		cancel()
		d.finishCheck(r, began, err)
	})
}

func (d *Drainer) finishCheck(r *restart, began time.Time, err error) {
	took := d.cfg.Clock.Since(began)
	var text string
	if err != nil {
		text = err.Error() // user code, so not under the lock
	}
	d.update(func() {
		d.cancelCheck = nil
		r.nextCheck = d.cfg.Clock.Now().Add(d.cfg.HealthCheckPeriod)
		switch {
		case d.restart != r: // the answer is about a restart that is over
		case err != nil:
			r.sawDown = true
			r.lastError = text
		case r.sawDown || !began.Before(r.resumeAt):
			d.setStateLocked(StateServing)
		}
	})
	d.cfg.Logger.Debug("drain: checked the application", "error", err)
	if hook := d.cfg.Hooks.OnHealthCheck; hook != nil {
		guard.Hook(d.cfg.Logger, "OnHealthCheck", func() { hook(took, err) })
	}
}
