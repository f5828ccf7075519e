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

// call runs f, which calls the driver, under the timeout. It calls settle
// however f ends.
func (a *Attacher[D]) call(ctx context.Context, name string, f func(context.Context) error, settle func(outcome)) (result error) {
	ctx, cancel := alarm.WithLimit(ctx, a.cfg.Clock, a.cfg.CallTimeout)
	defer cancel()
	began := a.cfg.Clock.Now()
	o := unknown // stands after a panic, whatever its value
	guard.Run(func() error {
		err := f(ctx)
		if err == nil {
			o = succeeded
		} else if errors.Is(err, ErrFinal) {
			o = noEffect
		}
		return err
	}, func(err error) {
		result = err
		settle(o)
		if hook := a.cfg.Hooks.OnCall; hook != nil {
			hook(name, a.cfg.Clock.Since(began), err)
		}
	})
	return result
}
