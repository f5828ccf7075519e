package demo

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/podrig/podrig/workqueue/outbox"
)

const (
	outagePods    = 1000
	outageChanges = 10 // of each pod's status
	outageLength  = time.Second
)

func outageScene(ctx context.Context, s *stage) error {
	var down atomic.Bool
	var failed, latest atomic.Int64
	controlPlane := func(_ context.Context, change outbox.Change[int, int]) error {
		if down.Load() {
			failed.Add(1)
			return errors.New("connection refused")
		}
		if change.Value == outageChanges {
			latest.Add(1)
		}
		return nil
	}
	statuses, err := outbox.New(outbox.SenderFunc[int, int](controlPlane), outbox.Config{
		InitialBackoff: 10 * time.Millisecond,
		MaxBackoff:     100 * time.Millisecond,
	})
	if err != nil {
		return err
	}
	defer background(ctx, statuses.Run)()

	down.Store(true)
	began := time.Now()
	for change := 1; change <= outageChanges; change++ {
		for pod := range outagePods {
			statuses.Put(pod, change)
		}
		time.Sleep(outageLength / outageChanges)
	}
	down.Store(false)
	s.took(time.Since(began), "a simulated control plane is down while %d pods change %d times each: %d calls fail", outagePods, outageChanges, failed.Load())

	began = time.Now()
	if _, err := statuses.Flush(ctx); err != nil {
		return err
	}
	if latest.Load() != outagePods || failed.Load() >= outagePods {
		return fmt.Errorf("%d latest statuses arrived, after %d failed calls", latest.Load(), failed.Load())
	}
	s.took(time.Since(began), "it is back, and has the latest status of all %d", latest.Load())
	return nil
}
