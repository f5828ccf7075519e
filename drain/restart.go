package drain

import (
	"context"
	"net/http"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
)

// restart is the watch for the application's return.
type restart struct {
	resumeAt  time.Time
	nextCheck time.Time
	down      error // the last failed check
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

func (d *Drainer) beginRestart() {
	now := d.cfg.Clock.Now()
	d.setState(StateRestarting)
	d.restart = &restart{resumeAt: now.Add(d.cfg.ResumeAfter), nextCheck: now}
}

// pollRestart resumes or starts a check if that is due, and returns when to
// look again.
func (d *Drainer) pollRestart() deadline {
	r, now := d.restart, d.cfg.Clock.Now()
	switch {
	case d.cfg.HealthCheck == nil && now.Before(r.resumeAt):
		return deadline{r.resumeAt, true}
	case d.cfg.HealthCheck == nil:
		d.setState(StateServing)
	case d.cancelCheck != nil: // even one from an earlier restart has to return first
	case now.Before(r.nextCheck):
		return deadline{r.nextCheck, true}
	default:
		d.startCheck(r, now)
	}
	return deadline{}
}

func (d *Drainer) startCheck(r *restart, began time.Time) {
	ctx, cancel := alarm.WithLimit(context.Background(), d.cfg.Clock, d.cfg.HealthCheckTimeout)
	d.cancelCheck = cancel
	go guard.Run(func() error { return d.cfg.HealthCheck(ctx) }, func(err error) {
		cancel()
		took := d.cfg.Clock.Since(began)
		d.update(func() {
			d.cancelCheck = nil
			r.nextCheck = d.cfg.Clock.Now().Add(d.cfg.HealthCheckPeriod)
			switch {
			case d.restart != r:
			case err != nil:
				r.down = err
			case r.down != nil || !began.Before(r.resumeAt):
				d.setState(StateServing)
			}
		})
		d.cfg.Logger.Debug("drain: checked the application", "error", err)
		if hook := d.cfg.Hooks.OnHealthCheck; hook != nil {
			d.notify(func() { hook(took, err) })
		}
	})
}
