package plegtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/internal/fault"
	"github.com/podrig/podrig/pleg"
)

// FaultyRuntime is a [pleg.Runtime] and [pleg.Watcher] that adds faults to
// another runtime.
//
// A call's fate depends only on the seed, the operation, the pod and how many
// such calls came before it. So a seed replays in whatever order goroutines
// reach different pods, given virtual time and NoJitter in the code under test.
type FaultyRuntime struct {
	runtime pleg.Runtime
	cfg     FaultConfig

	// mu guards the fields below.
	mu     sync.Mutex
	counts map[call]int
	active *activeFaults // nil while there are no faults
}

// activeFaults is the faults of one call of SetFaults.
type activeFaults struct {
	Faults
	hang *fault.Hang // released by the next call
}

type call struct {
	op  Op
	pod pleg.PodID
}

// NewFaultyRuntime wraps rt.
func NewFaultyRuntime(rt pleg.Runtime, cfg FaultConfig) (*FaultyRuntime, error) {
	if rt == nil {
		return nil, errors.New("plegtest: the runtime is nil")
	}
	cfg.Clock = conf.Clock(cfg.Clock)
	f := &FaultyRuntime{runtime: rt, cfg: cfg, counts: map[call]int{}}
	if err := f.SetFaults(cfg.Faults); err != nil {
		return nil, err
	}
	return f, nil
}

// SetFaults replaces the faults for calls that begin from now on, and ends all
// hangs. A call under way sits out its delay, and meets no other fault.
func (f *FaultyRuntime) SetFaults(faults Faults) error {
	var next *activeFaults
	if faults != (Faults{}) {
		if err := faults.complete(); err != nil {
			return err
		}
		next = &activeFaults{Faults: faults, hang: fault.NewHang()}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.active != nil {
		f.active.hang.Release()
	}
	f.active = next
	return nil
}

// List implements [pleg.Runtime].
func (f *FaultyRuntime) List(ctx context.Context) ([]pleg.Pod, error) {
	return query(ctx, f, OpList, "", func() ([]pleg.Pod, error) { return f.runtime.List(ctx) })
}

// Inspect implements [pleg.Runtime].
func (f *FaultyRuntime) Inspect(ctx context.Context, id pleg.PodID) (pleg.PodStatus, error) {
	return query(ctx, f, OpInspect, id, func() (pleg.PodStatus, error) { return f.runtime.Inspect(ctx, id) })
}

func query[T any](ctx context.Context, f *FaultyRuntime, op Op, pod pleg.PodID, read func() (T, error)) (T, error) {
	var answer, none T
	if err := f.Do(ctx, op, pod, func() (err error) { answer, err = read(); return err }); err != nil {
		return none, err
	}
	return answer, nil
}

// Do calls fn with the latency, errors and hangs that List and Inspect get. It
// is for your own calls, such as starting a container. Half of the errors and
// hangs come after fn has run, as when a reply is lost.
func (f *FaultyRuntime) Do(ctx context.Context, op Op, pod pleg.PodID, fn func() error) error {
	rng, faults := f.draw(op, pod)
	if rng == nil {
		return fn()
	}
	latency := upTo(rng, faults.MaxLatency)
	outbound := upTo(rng, latency)
	fails := chance(rng, faults.ErrorRate)
	hangs := chance(rng, faults.HangRate)
	onReply := chance(rng, 0.5)

	travel := func(delay time.Duration, faulty bool) (err error) {
		if delay > 0 {
			err = alarm.Sleep(ctx, f.cfg.Clock, f.cfg.Clock.Now().Add(delay))
		}
		if err == nil && faulty && hangs {
			err = faults.hang.Wait(ctx)
		}
		if err == nil && faulty && fails && f.isActive(faults) {
			err = ErrInjected
		}
		if err != nil {
			return fmt.Errorf("%w (%s of %s)", err, op, cmp.Or(pod, "all pods"))
		}
		return nil
	}
	if err := travel(outbound, !onReply); err != nil {
		return err
	}
	if err := fn(); err != nil {
		return err
	}
	return travel(latency-outbound, onReply)
}

// draw returns the random numbers and the faults of one call, or nils if it is to have none.
func (f *FaultyRuntime) draw(op Op, pod pleg.PodID) (*rand.Rand, *activeFaults) {
	matches := f.cfg.Match == nil || f.cfg.Match(op, pod)
	f.mu.Lock()
	defer f.mu.Unlock()
	if !matches || f.active == nil {
		return nil, nil
	}
	key := call{op, pod}
	f.counts[key]++
	return fault.Rand(f.cfg.Seed, f.counts[key], string(op), string(pod)), f.active
}

func (f *FaultyRuntime) isActive(faults *activeFaults) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.active == faults
}

func chance(rng *rand.Rand, rate float64) bool { return rng.Float64() < rate }

func upTo(rng *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(rng.Float64() * float64(limit))
}
