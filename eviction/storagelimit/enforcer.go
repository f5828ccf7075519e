package storagelimit

// Internals
//
// A round runs in the goroutine of Run or Step, with one more for each call of user code.
// There is no lock, since a round keeps nothing for the next but its abandoned calls.

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/internal/overdue"
)

// Node is the agent's side. Pods and Evict are those of an [eviction.Evictor].
type Node interface {
	Pods(ctx context.Context) ([]eviction.Pod, error)
	// StorageUsage measures, by pod ID, at least what each pod's StorageLimits name. It
	// leaves out a pod that it cannot measure. What it returns along with an error is
	// used, unless ctx has ended.
	StorageUsage(ctx context.Context, pods []eviction.Pod) (map[string]eviction.Storage, error)
	Evict(ctx context.Context, e eviction.Eviction) error
}

// Config configures an [Enforcer].
type Config struct {
	// Criticality says which pods are exempt. Use the Manager's.
	Criticality eviction.Criticality
	// Period is the pause between two rounds. The default is 10s.
	Period time.Duration
	// GracePeriod is the time that an evicted pod gets. The default is 1s.
	GracePeriod time.Duration
	// Timeout bounds each call of the Node. One that outlasts it is left behind, and is
	// not made again until it returns. The default is 2m.
	Timeout time.Duration
	// DryRun logs the evictions, and has Step return them, but stops no pod.
	DryRun bool

	Clock  clock.Clock
	Logger *slog.Logger
	Hooks  Hooks
}

// Hooks report what an Enforcer does.
type Hooks struct {
	// OnEviction follows each call of Evict. It has the type of a Manager's hook, so one
	// function can count both.
	OnEviction func(e eviction.Eviction, took time.Duration, err error)
}

// Enforcer evicts the pods that exceed their StorageLimits.
type Enforcer struct {
	cfg     Config
	node    Node
	calls   *overdue.Tracker
	running atomic.Bool // Run or Step is under way

	// A call that is stuck on a dead mount does not end with its context, so each can be abandoned.
	listing   guard.Serial[[]eviction.Pod]
	measuring guard.Serial[map[string]eviction.Storage]
	evicting  map[string]*guard.Serial[struct{}] // by pod ID, until the round after the call has returned
}

// New returns an Enforcer. It does nothing until Run or Step is called.
func New(node Node, cfg Config) (*Enforcer, error) {
	if node == nil {
		return nil, errors.New("storagelimit: New needs a Node")
	}
	c := conf.For("storagelimit: Config")
	c.Duration("Period", &cfg.Period, 10*time.Second)
	c.Duration("GracePeriod", &cfg.GracePeriod, time.Second)
	c.Duration("Timeout", &cfg.Timeout, 2*time.Minute)
	if err := c.Err(); err != nil {
		return nil, err
	}
	cfg.Criticality.LegacyNamespaces = slices.Clone(cfg.Criticality.LegacyNamespaces)
	cfg.Clock = conf.Clock(cfg.Clock)
	cfg.Logger = conf.Logger(cfg.Logger)
	return &Enforcer{cfg: cfg, node: node, calls: overdue.NewTracker(cfg.Clock, cfg.Logger), evicting: map[string]*guard.Serial[struct{}]{}}, nil
}

// Run does a round at once and then after each Period, and logs what fails. It returns nil
// when ctx has ended and every call that it made has returned, or [eviction.ErrRunning].
func (e *Enforcer) Run(ctx context.Context) error {
	if wasRunning := e.running.Swap(true); wasRunning {
		return eviction.ErrRunning
	}
	defer e.running.Store(false)
	for ctx.Err() == nil {
		if _, err := e.round(ctx); err != nil && ctx.Err() == nil {
			e.cfg.Logger.Error("storagelimit: a call failed", "err", err)
		}
		_ = alarm.Sleep(ctx, e.cfg.Clock, e.cfg.Clock.Now().Add(e.cfg.Period))
	}

	// Wait fails only if its context ends.
	forever := context.WithoutCancel(ctx)
	_, _ = e.listing.Wait(forever)
	_, _ = e.measuring.Wait(forever)
	for _, call := range e.evicting {
		_, _ = call.Wait(forever)
	}
	return nil
}

// Step does one round in place of Run. It returns the evictions that it asked for, in the
// order of Pods, and all that failed. Both may be set at once.
func (e *Enforcer) Step(ctx context.Context) ([]eviction.Eviction, error) {
	if wasRunning := e.running.Swap(true); wasRunning {
		return nil, eviction.ErrRunning
	}
	defer e.running.Store(false)
	return e.round(ctx)
}

// OldestCall returns the age of the oldest call of the Node that has not returned, or zero.
func (e *Enforcer) OldestCall() time.Duration { return e.calls.Oldest() }

func (e *Enforcer) round(ctx context.Context) ([]eviction.Eviction, error) {
	maps.DeleteFunc(e.evicting, func(_ string, call *guard.Serial[struct{}]) bool { return !call.Running() })
	pods, err := e.limitedPods(ctx)
	if err != nil || len(pods) == 0 {
		return nil, err
	}
	usage, measureErr := call(ctx, e, &e.measuring, "measure pods", func(ctx context.Context) (map[string]eviction.Storage, error) {
		return e.node.StorageUsage(ctx, pods)
	})
	over := map[string]uint64{} // the Serial of each pod that is over a limit, by ID
	for _, pod := range pods {
		if signal, _ := check(pod.StorageLimits, usage[pod.ID]); signal != "" {
			over[pod.ID] = pod.Serial
		}
	}
	if len(over) == 0 {
		return nil, measureErr
	}

	// Measuring can take minutes, in which a pod may change, or give its ID to another.
	current, err := e.limitedPods(ctx)
	var evictions []eviction.Eviction
	for _, pod := range current {
		if serial, ok := over[pod.ID]; !ok || serial != pod.Serial {
			continue
		}
		if signal, message := check(pod.StorageLimits, usage[pod.ID]); signal != "" {
			evictions = append(evictions, eviction.Eviction{
				Pod: pod, Signal: signal, GracePeriod: e.cfg.GracePeriod, Reason: eviction.ReasonEvicted, Message: message,
			})
		}
	}

	errs := make([]error, len(evictions))
	var wg sync.WaitGroup
	for i, order := range evictions {
		e.cfg.Logger.Warn("storagelimit: a pod is over its limit", "pod", order.Pod.String(), "reason", order.Message, "dryRun", e.cfg.DryRun)
		if !e.cfg.DryRun {
			serial := new(guard.Serial[struct{}])
			e.evicting[order.Pod.ID] = serial
			wg.Go(func() { errs[i] = e.evict(ctx, serial, order) })
		}
	}
	wg.Wait()
	return evictions, errors.Join(append(errs, measureErr, err)...)
}

// limitedPods lists the pods that have a limit and can be evicted. It leaves out those
// for which an abandoned call of Evict still runs.
func (e *Enforcer) limitedPods(ctx context.Context) ([]eviction.Pod, error) {
	all, err := call(ctx, e, &e.listing, "list pods", e.node.Pods)
	if err != nil {
		return nil, err
	}
	var limited []eviction.Pod
	for _, pod := range all {
		if hasLimit(pod.StorageLimits) && !e.cfg.Criticality.IsCritical(pod) && e.evicting[pod.ID] == nil {
			limited = append(limited, pod)
		}
	}
	return limited, nil
}

// call makes one call of the Node, and leaves it behind if it outlasts the timeout.
func call[T any](ctx context.Context, e *Enforcer, serial *guard.Serial[T], name string, f func(context.Context) (T, error)) (T, error) {
	ctx, cancel := alarm.WithTimeout(ctx, e.cfg.Clock, e.cfg.Timeout)
	defer cancel()
	value, err := serial.Call(ctx, func(ctx context.Context) (T, error) {
		defer e.calls.Begin(name, e.cfg.Timeout)()
		return f(ctx)
	})
	if err != nil {
		err = fmt.Errorf("storagelimit: %s: %w", name, err)
	}
	return value, err
}

func (e *Enforcer) evict(ctx context.Context, serial *guard.Serial[struct{}], order eviction.Eviction) error {
	began := e.cfg.Clock.Now()
	_, err := call(ctx, e, serial, "evict "+order.Pod.String(), func(ctx context.Context) (struct{}, error) {
		return struct{}{}, e.node.Evict(ctx, order)
	})
	if hook := e.cfg.Hooks.OnEviction; hook != nil {
		guard.Hook(e.cfg.Logger, "OnEviction", func() { hook(order, e.cfg.Clock.Since(began), err) })
	}
	return err
}
