package plegtest

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/pleg"
)

// Watch implements [pleg.Watcher]. It returns [errors.ErrUnsupported] if the
// wrapped runtime is no Watcher. Hints that are still held back when the stream
// ends are lost.
func (f *FaultyRuntime) Watch(ctx context.Context, hint func(pleg.PodID)) error {
	watcher, ok := f.runtime.(pleg.Watcher)
	if !ok {
		return errors.ErrUnsupported
	}
	if err := f.Do(ctx, OpWatch, "", func() error { return nil }); err != nil {
		return err
	}

	var late sync.WaitGroup
	defer late.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)

	err := watcher.Watch(ctx, func(pod pleg.PodID) {
		if ctx.Err() != nil {
			return
		}
		rng, faults := f.draw(OpHint, pod)
		if rng == nil {
			hint(pod)
			return
		}
		if chance(rng, faults.BrokenStreamRate) {
			end(ErrInjected)
			return
		}
		for range faults.copies(rng) {
			if !chance(rng, faults.LateHintRate) {
				hint(pod)
				continue
			}
			due := f.cfg.Clock.Now().Add(upTo(rng, faults.MaxHintDelay))
			late.Go(func() {
				if alarm.Sleep(ctx, f.cfg.Clock, due) == nil {
					hint(pod)
				}
			})
		}
	})
	if errors.Is(context.Cause(ctx), ErrInjected) {
		return ErrInjected
	}
	return err
}

// copies returns how many times one hint is sent.
func (f *Faults) copies(rng *rand.Rand) int {
	switch {
	case chance(rng, f.LostHintRate):
		return 0
	case chance(rng, f.DoubledHintRate):
		return 2
	default:
		return 1
	}
}
