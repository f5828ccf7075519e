package probe

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/internal/guard"
)

const (
	// maxTries is how often a check that cannot be run is tried in one period.
	maxTries = 3
	// runtimeAllowance is the time that the runtime gets beyond an exec probe's
	// timeout. It is the kubelet's --runtime-request-timeout.
	runtimeAllowance = 2 * time.Minute
	// maxMessageBytes limits a check's error, which may quote the container.
	maxMessageBytes = 1 << 10
)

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

// awaitReturn waits for a call of the check that was given up on.
func (s *schedule) awaitReturn() {
	_, _ = s.calls.Wait(context.Background()) // fails only if its context ends
}

// try runs the check until it gives an answer, or has had its tries.
func (p *Prober) try(c *container, s *schedule) error {
	var err error
	for range maxTries {
		err = p.tryOnce(c, s)
		if !errors.Is(err, ErrNotRun) {
			break
		}
	}
	return bounded.Error(err, maxMessageBytes)
}

func (p *Prober) tryOnce(c *container, s *schedule) error {
	check, limit := s.probe.Check, s.probe.Timeout
	if s.probe.Exec != nil {
		check = func(ctx context.Context) error { return s.probe.Exec(ctx, s.probe.Timeout) }
		limit += min(runtimeAllowance, math.MaxInt64-limit)
	}
	ctx, cancel := alarm.WithTimeout(s.ctx, p.cfg.Clock, limit)
	defer cancel()
	_, err := s.calls.Call(ctx, func(ctx context.Context) (struct{}, error) {
		end := p.calls.Begin(string(s.kind)+" probe", limit, slog.String("pod", string(c.pod)), slog.String("container", c.name))
		defer end()
		return struct{}{}, check(ctx)
	})
	switch {
	case errors.As(err, new(*PanicError)):
		return fmt.Errorf("%w: %w", ErrNotRun, err)
	case err == nil || ctx.Err() == nil:
		return err
	case s.probe.Exec != nil:
		return fmt.Errorf("%w: no answer from the runtime within %v: %w", ErrNotRun, limit, err)
	default:
		return fmt.Errorf("no answer within %v: %w", limit, err)
	}
}
