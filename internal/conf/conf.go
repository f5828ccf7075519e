// Package conf fills in the defaults of a Config, and names its bad fields.
package conf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/benbjohnson/clock"
)

// Checker collects what is wrong with one Config.
type Checker struct {
	config string
	errs   []error
}

// For starts a check. The name opens each message, as in "drain: Config".
func For(config string) *Checker { return &Checker{config: config} }

// Duration replaces a zero with def, and refuses a negative value.
func (c *Checker) Duration(field string, v *time.Duration, def time.Duration) {
	nonNegative(c, field, v, def)
}

// Optional is Duration for a field with a No... switch. The switch wins, and
// leaves zero in the field.
func (c *Checker) Optional(field string, v *time.Duration, def time.Duration, off bool) {
	if c.Duration(field, v, def); off {
		*v = 0
	}
}

// Int replaces a zero with def, and refuses a negative value.
func (c *Checker) Int(field string, v *int, def int) { nonNegative(c, field, v, def) }

func nonNegative[T int | time.Duration](c *Checker, field string, v *T, def T) {
	if *v < 0 {
		c.Fail(field, fmt.Sprintf("is %v; it must not be negative", *v))
	}
	*v = cmp.Or(*v, def)
}

// Backoff checks the fields InitialBackoff and MaxBackoff. A default gives way
// to a value that was set, so that setting only one is never an error.
func (c *Checker) Backoff(initial, limit *time.Duration, defInitial, defLimit time.Duration) {
	if *limit > 0 {
		defInitial = min(defInitial, *limit)
	}
	c.Duration("InitialBackoff", initial, defInitial)
	c.Duration("MaxBackoff", limit, max(defLimit, *initial))
	if *limit > 0 && *limit < *initial {
		c.Fail("MaxBackoff", fmt.Sprintf("is %v; it must be at least InitialBackoff, %v", *limit, *initial))
	}
}

// Fail records a problem, worded to follow the field's name.
func (c *Checker) Fail(field, problem string) {
	c.errs = append(c.errs, fmt.Errorf("%s.%s %s", c.config, field, problem))
}

// Err returns every problem found, or nil.
func (c *Checker) Err() error { return errors.Join(c.errs...) }

// Clock returns c, or the real clock for nil.
func Clock(c clock.Clock) clock.Clock {
	if c == nil {
		return clock.New()
	}
	return c
}

// Logger returns l, or a silent logger for nil.
func Logger(l *slog.Logger) *slog.Logger {
	if l == nil {
		return slog.New(slog.DiscardHandler)
	}
	return l
}

// ErrorsOnly returns a logger that passes on only errors to l.
func ErrorsOnly(l *slog.Logger) *slog.Logger { return slog.New(errorsOnly{l.Handler()}) }

type errorsOnly struct{ slog.Handler }

func (h errorsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelError && h.Handler.Enabled(ctx, level)
}

func (h errorsOnly) WithAttrs(attrs []slog.Attr) slog.Handler {
	return errorsOnly{h.Handler.WithAttrs(attrs)}
}
