package probe

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
)

// maxTries is how often a check that cannot be run is tried in one period.
const maxTries = 3

// schedule is one probe of one instance, for as long as it is wanted.
type schedule struct {
	kind   Kind
	probe  Probe
	ctx    context.Context // ends when the schedule is stopped
	cancel context.CancelFunc
	calls  guard.Serial[struct{}]

	// The Prober's lock guards these.
	timer     *alarm.Timer
	next      time.Time
	checking  bool
	lastError string
}

func newSchedule(ctx context.Context, kind Kind, probe Probe) *schedule {
	s := &schedule{kind: kind, probe: probe}
	s.ctx, s.cancel = context.WithCancel(ctx)
	return s
}

func (s *schedule) stop() {
	s.timer.Stop()
	s.cancel()
}

// try runs the check until it gives an answer, or has had its tries.
func (s *schedule) try(c clock.Clock) error {
	var err error
	for range maxTries {
		err = s.tryOnce(c)
		if !errors.Is(err, ErrNotRun) {
			break
		}
	}
	return err
}

func (s *schedule) tryOnce(c clock.Clock) error {
	ctx, cancel := alarm.WithTimeout(s.ctx, c, s.probe.Timeout)
	defer cancel()
	_, err := s.calls.Call(ctx, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.probe.Check(ctx)
	})
	switch {
	case errors.As(err, new(*PanicError)):
		return fmt.Errorf("%w: %w", ErrNotRun, err)
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("no answer within %v: %w", s.probe.Timeout, err)
	}
	return err
}

// waitForAbandoned waits for a check that outlasted its timeout, so that Run does
// too. Later periods find it busy, and leave the waiting to the one that began it.
func (s *schedule) waitForAbandoned(err error) {
	if !errors.Is(err, guard.ErrBusy) {
		_, _ = s.calls.Wait(context.Background()) // fails only if its context ends
	}
}
