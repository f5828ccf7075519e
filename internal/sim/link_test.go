package sim

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
)

var (
	runtimeFailed  = newEvent("runtime call failed")
	runtimeHung    = newEvent("runtime call hung until its timeout")
	replyLost      = newEvent("runtime call took effect and failed")
	clientPanicked = newEvent("runtime's client panicked")
	streamBroke    = newEvent("hint stream broke")
	hintsLost      = newEvent("seed with fewer hints delivered than sent")
	hintsDoubled   = newEvent("seed with more hints delivered than sent")
)

const callTimeout = 4 * time.Second

// link is the agent's faulty connection to the machine. It counts what goes wrong.
type link struct {
	machine *machine
	faulty  *plegtest.FaultyRuntime
	hints   atomic.Int64 // delivered
	abort   func()
}

func newLink(m *machine, d dice) *link {
	cfg := plegtest.FaultConfig{
		Seed: m.run.seed, Clock: m.run.clock, Faults: plegtest.Faults{
			MaxLatency:       pick(d, 20*time.Millisecond, 300*time.Millisecond, 1500*time.Millisecond),
			ErrorRate:        pick(d, 0, 0.05, 0.2),
			HangRate:         pick(d, 0, 0.02, 0.1),
			LostHintRate:     pick(d, 0, 0.3, 1),
			DoubledHintRate:  0.1,
			LateHintRate:     0.2,
			BrokenStreamRate: 0.02,
		},
	}
	if d.coarse {
		cfg.Faults.MaxLatency = 0
	}
	l := &link{machine: m, faulty: must(plegtest.NewFaultyRuntime(m, cfg))}
	if d.chance(0.1) {
		l.abort = func() { panic("a bug in the client") }
	}
	return l
}

// note counts a failure. In some seeds it then panics or ends the goroutine, as
// a client with a bug in its error path would.
func (l *link) note(err error) error {
	l.machine.run.countIf(errors.Is(err, plegtest.ErrInjected), runtimeFailed)
	l.machine.run.countIf(errors.Is(err, context.DeadlineExceeded), runtimeHung)
	if l.abort != nil && errors.Is(err, plegtest.ErrInjected) {
		l.machine.run.count(clientPanicked)
		l.abort()
	}
	return err
}

func (l *link) List(ctx context.Context) ([]pleg.Pod, error) {
	pods, err := l.faulty.List(ctx)
	return pods, l.note(err)
}

func (l *link) Inspect(ctx context.Context, id pleg.PodID) (pleg.PodStatus, error) {
	status, err := l.faulty.Inspect(ctx, id)
	return status, l.note(err)
}

func (l *link) Watch(ctx context.Context, hint func(pleg.PodID)) error {
	err := l.faulty.Watch(ctx, func(id pleg.PodID) {
		l.hints.Add(1)
		hint(id)
	})
	l.machine.run.countIf(ctx.Err() == nil, streamBroke)
	return err
}

func (l *link) countHints() {
	sent, delivered := l.machine.hints.Load(), l.hints.Load()
	l.machine.run.countIf(delivered < sent, hintsLost)
	l.machine.run.countIf(delivered > sent, hintsDoubled)
}

// try makes a change that the machine may refuse.
func (l *link) try(ctx context.Context, op plegtest.Op, id pleg.PodID, change func() error) error {
	ctx, cancel := l.machine.run.withTimeout(ctx, callTimeout)
	defer cancel()
	done := false
	err := l.faulty.Do(ctx, op, id, func() error {
		if l.machine.down.Load() {
			return errRuntimeDown
		}
		err := change()
		done = err == nil
		return err
	})
	l.machine.run.countIf(done && err != nil, replyLost)
	return l.note(err)
}
