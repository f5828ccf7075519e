package pleg

import (
	"errors"
	"fmt"
	"time"
)

// ErrUnhealthy is in every error that Healthy returns.
var ErrUnhealthy = errors.New("pleg: unhealthy")

// health is what Healthy knows of the lists so far.
type health struct {
	since  time.Time     // the latest successful list, or New
	listed bool          // there has been one
	period time.Duration // the longest in force since then
	err    error         // of the latest list
}

// Healthy returns nil unless List has not succeeded for UnhealthyAfter, counted
// from New at first. The error wraps ErrUnhealthy and List's own. Until a list
// fails, the period's wait for it does not count, so any period is healthy.
func (g *Generator) Healthy() error {
	g.mu.Lock()
	h := g.health
	g.mu.Unlock()
	age := g.cfg.Clock.Since(h.since)
	switch {
	case age < g.cfg.UnhealthyAfter:
		return nil
	case h.err != nil:
		return fmt.Errorf("%w: List has not succeeded for %v: %w", ErrUnhealthy, age, h.err)
	case h.listed && age-g.cfg.UnhealthyAfter < h.period:
		return nil
	case g.refresher.Snapshot().RefreshingSince.IsZero():
		return fmt.Errorf("%w: List has not succeeded for %v: the generator is not running", ErrUnhealthy, age)
	}
	return fmt.Errorf("%w: List has not succeeded for %v: it has not returned", ErrUnhealthy, age)
}

// listSucceeded comes before the list's effects, so that whoever sees those
// finds the generator healthy.
func (g *Generator) listSucceeded() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.health = health{since: g.cfg.Clock.Now(), listed: true, period: g.cfg.RelistPeriod}
}

// relisted follows each list, and sees its timeouts and panics too. The refresher
// guards it as a hook.
func (g *Generator) relisted(took time.Duration, changed int, err error) {
	if err != nil {
		g.mu.Lock()
		g.health.err = err
		g.mu.Unlock()
	}
	if hook := g.cfg.Hooks.OnRelist; hook != nil {
		hook(took, changed, err)
	}
}
