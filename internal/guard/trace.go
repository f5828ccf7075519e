package guard

import (
	"context"
	"log/slog"
	"slices"
)

// TraceFunc is the type of every Config's field Trace.
type TraceFunc = func(ctx context.Context, name string, attrs ...slog.Attr) (context.Context, func(error))

// Trace begins a span through trace, which may be nil, and returns its context
// and the function that ends it. As with a hook, a panic is only logged.
func Trace(ctx context.Context, logger *slog.Logger, trace TraceFunc, name string, attrs ...slog.Attr) (context.Context, func(error)) {
	if trace == nil {
		return ctx, func(error) {}
	}
	// The copy keeps the caller's slice off the heap when there is no trace.
	copied := slices.Clone(attrs)
	var traced context.Context
	var end func(error)
	Hook(logger, "Trace", func() { traced, end = trace(ctx, name, copied...) })
	if traced == nil || end == nil {
		return ctx, func(error) {}
	}
	return traced, func(err error) { Hook(logger, "Trace", func() { end(err) }) }
}
