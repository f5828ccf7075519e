package plegtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/conf"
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

	mu     sync.Mutex
	counts map[call]uint64
	spell  *spell // nil while there are no faults
}

// spell is the faults of one call of SetFaults.
type spell struct {
	Faults
	over chan struct{}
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
	f := &FaultyRuntime{runtime: rt, cfg: cfg, counts: map[call]uint64{}}
	if err := f.SetFaults(cfg.Faults); err != nil {
		return nil, err
	}
	return f, nil
}

// SetFaults replaces the faults for calls that begin from now on, and ends all
// hangs. A call under way sits out its delay, and meets no other fault.
func (f *FaultyRuntime) SetFaults(faults Faults) error {
	var next *spell
	if faults != (Faults{}) {
		if err := faults.complete(); err != nil {
			return err
		}
		next = &spell{Faults: faults, over: make(chan struct{})}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.spell != nil {
		close(f.spell.over)
	}
	f.spell = next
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
	dice, faults := f.roll(op, pod)
	if dice == nil {
		return fn()
	}
	latency := upTo(dice, faults.MaxLatency)
	outbound := upTo(dice, latency)
	fails, hangs, onReply := chance(dice, faults.ErrorRate), chance(dice, faults.HangRate), chance(dice, 0.5)

	travel := func(delay time.Duration, faulty bool) (err error) {
		if delay > 0 {
			err = alarm.Sleep(ctx, f.cfg.Clock, f.cfg.Clock.Now().Add(delay))
		}
		if err == nil && faulty && hangs {
			select {
			case <-ctx.Done():
				err = ctx.Err()
			case <-faults.over:
			}
		}
		if err == nil && faulty && fails && !closed(faults.over) {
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

// roll returns the dice and the faults of one call, or nils if it is to have none.
func (f *FaultyRuntime) roll(op Op, pod pleg.PodID) (*rand.Rand, *spell) {
	matches := f.cfg.Match == nil || f.cfg.Match(op, pod)
	f.mu.Lock()
	defer f.mu.Unlock()
	if !matches || f.spell == nil {
		return nil, nil
	}
	key := call{op, pod}
	f.counts[key]++
	hash := fnv.New64a()
	_, _ = fmt.Fprintf(hash, "%d %q %q", f.counts[key], op, pod)
	return rand.New(rand.NewPCG(f.cfg.Seed, hash.Sum64())), f.spell
}

func chance(dice *rand.Rand, rate float64) bool { return dice.Float64() < rate }

func upTo(dice *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(dice.Float64() * float64(limit))
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
