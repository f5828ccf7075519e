package attach

import (
	"context"
	"errors"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
)

// outcome is what a driver's call did to the storage system.
type outcome int

const (
	unknown outcome = iota
	succeeded
	noEffect
)

func outcomeOf(err error) outcome {
	var panicked *PanicError
	switch {
	case err == nil:
		return succeeded
	case errors.Is(err, ErrFinal) && !errors.As(err, &panicked): // a panic's value proves nothing
		return noEffect
	}
	return unknown
}

// call runs f, which calls the driver, under the timeout. It calls record
// however f ends.
func (a *Attacher[D]) call(ctx context.Context, name string, f func(context.Context) error, record func(outcome)) (result error) {
	ctx, cancel := alarm.WithLimit(ctx, a.cfg.Clock, a.cfg.CallTimeout)
	defer cancel()
	began := a.cfg.Clock.Now()
	guard.Run(func() error { return f(ctx) }, func(err error) {
		result = err
		record(outcomeOf(err))
		if hook := a.cfg.Hooks.OnCall; hook != nil {
			took := a.cfg.Clock.Since(began)
			guard.Hook(a.cfg.Logger, "OnCall", func() { hook(name, took, err) })
		}
	})
	return result
}
