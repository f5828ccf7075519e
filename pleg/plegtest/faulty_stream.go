package plegtest

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/pleg"
)

// Watch implements [pleg.Watcher]. It returns [errors.ErrUnsupported] if the
// wrapped runtime is no Watcher. Hints that are still delayed when the stream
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
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	return watcher.Watch(ctx, func(pod pleg.PodID) {
		switch rng, faults := f.draw(OpHint, pod); {
		case rng == nil:
			hint(pod)
		case chance(rng, faults.LostHintRate):
		case chance(rng, faults.LateHintRate):
			due := f.cfg.Clock.Now().Add(upTo(rng, time.Second))
			late.Go(func() {
				if alarm.Sleep(ctx, f.cfg.Clock, due) == nil {
					hint(pod)
				}
			})
		default:
			hint(pod)
		}
	})
}
