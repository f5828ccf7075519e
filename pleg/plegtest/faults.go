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

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/pleg"
)

// ErrInjected is in every error that this package makes up.
var ErrInjected = errors.New("plegtest: injected fault")

// Op names a kind of call. [FaultyRuntime.Do] takes names of your own too.
type Op string

// The operations of a runtime. OpList and OpWatch have an empty pod ID.
const (
	OpList    Op = "list"
	OpInspect Op = "inspect"
	OpWatch   Op = "watch" // subscribing
	OpHint    Op = "hint"  // one hint on a stream
)

// FaultConfig says what goes wrong. A rate is a probability, from 0 to 1. The
// zero value injects nothing.
type FaultConfig struct {
	// Seed chooses the faults.
	Seed uint64
	// Clock times the delays. Nil is the real one.
	Clock clock.Clock
	// Match limits faults to the calls for which it is true. Nil matches all.
	Match func(op Op, pod pleg.PodID) bool

	// MaxLatency bounds the random delay of each call. Part of it comes after
	// the runtime has answered, so that an answer can be stale on arrival.
	MaxLatency time.Duration
	// ErrorRate is how often a call fails with ErrInjected.
	ErrorRate float64
	// HangRate is how often a call blocks until its context ends or faults are
	// switched off.
	HangRate float64

	// LostHintRate is how often a hint is dropped.
	LostHintRate float64
	// DoubledHintRate is how often a hint is sent twice.
	DoubledHintRate float64
	// LateHintRate is how often a hint is held back, so that others overtake it.
	LateHintRate float64
	// MaxHintDelay bounds how late such a hint is. The default is 1s.
	MaxHintDelay time.Duration
	// BrokenStreamRate is how often a stream ends with ErrInjected in place of a hint.
	BrokenStreamRate float64
}

// FaultyRuntime is a [pleg.Runtime] and [pleg.Watcher] that adds faults to
// another runtime.
//
// A call's fate depends only on the seed, the operation, the pod and how many
// such calls came before it. So a seed replays in whatever order goroutines
// reach different pods, given virtual time and NoJitter in the code under test.
type FaultyRuntime struct {
	runtime pleg.Runtime
	cfg     FaultConfig

	mu       sync.Mutex
	counts   map[call]uint64
	disabled chan struct{} // closed while faults are off
}

type call struct {
	op  Op
	pod pleg.PodID
}

// NewFaultyRuntime wraps rt, with faults switched on.
func NewFaultyRuntime(rt pleg.Runtime, cfg FaultConfig) (*FaultyRuntime, error) {
	if rt == nil {
		return nil, errors.New("plegtest: the runtime is nil")
	}
	check := conf.For("plegtest: FaultConfig")
	check.Duration("MaxLatency", &cfg.MaxLatency, 0)
	check.Duration("MaxHintDelay", &cfg.MaxHintDelay, time.Second)
	rate := func(field string, p float64) {
		if valid := p >= 0 && p <= 1; !valid {
			check.Fail(field, fmt.Sprintf("is %v, and must be from 0 to 1", p))
		}
	}
	rate("ErrorRate", cfg.ErrorRate)
	rate("HangRate", cfg.HangRate)
	rate("LostHintRate", cfg.LostHintRate)
	rate("DoubledHintRate", cfg.DoubledHintRate)
	rate("LateHintRate", cfg.LateHintRate)
	rate("BrokenStreamRate", cfg.BrokenStreamRate)
	if err := check.Err(); err != nil {
		return nil, err
	}
	cfg.Clock = conf.Clock(cfg.Clock)
	return &FaultyRuntime{runtime: rt, cfg: cfg, counts: map[call]uint64{}, disabled: make(chan struct{})}, nil
}

// SetEnabled switches faults on or off. Switching them off lets hung calls go
// on; a delay that has begun runs its course.
func (f *FaultyRuntime) SetEnabled(on bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch off := closed(f.disabled); {
	case on && off:
		f.disabled = make(chan struct{})
	case !on && !off:
		close(f.disabled)
	}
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
	dice, disabled := f.roll(op, pod)
	if dice == nil {
		return fn()
	}
	latency := upTo(dice, f.cfg.MaxLatency)
	outbound := upTo(dice, latency)
	fails, hangs, onReply := chance(dice, f.cfg.ErrorRate), chance(dice, f.cfg.HangRate), chance(dice, 0.5)

	travel := func(delay time.Duration, faulty bool) (err error) {
		if delay > 0 {
			err = alarm.Sleep(ctx, f.cfg.Clock, f.cfg.Clock.Now().Add(delay))
		}
		if err == nil && faulty && hangs {
			select {
			case <-ctx.Done():
				err = ctx.Err()
			case <-disabled:
			}
		}
		if err == nil && faulty && fails && !closed(disabled) {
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

// roll returns the dice of one call, or nil if it is to have no faults, and a
// channel that closes when faults are switched off.
func (f *FaultyRuntime) roll(op Op, pod pleg.PodID) (*rand.Rand, <-chan struct{}) {
	matches := f.cfg.Match == nil || f.cfg.Match(op, pod)
	f.mu.Lock()
	defer f.mu.Unlock()
	if !matches || closed(f.disabled) {
		return nil, nil
	}
	key := call{op, pod}
	f.counts[key]++
	hash := fnv.New64a()
	_, _ = fmt.Fprintf(hash, "%d %q %q", f.counts[key], op, pod)
	return rand.New(rand.NewPCG(f.cfg.Seed, hash.Sum64())), f.disabled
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
