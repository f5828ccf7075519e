package storagelimit

// Internals
//
// A round runs in the goroutine of Run or Step, with one more for each call of user code.
// There is no lock, since a round keeps nothing for the next but an abandoned measurement.

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/internal/guard"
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
	GracePeriod   time.Duration
	NoGracePeriod bool
	// Timeout bounds each call of the Node. The default is 2m.
	Timeout   time.Duration
	NoTimeout bool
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
	running atomic.Bool // Run or Step is under way
	// A walk over a dead mount does not end with its context, so it can be abandoned.
	measuring guard.Serial[map[string]eviction.Storage]
}

// New returns an Enforcer. It does nothing until Run or Step is called.
func New(node Node, cfg Config) (*Enforcer, error) {
	if node == nil {
		return nil, errors.New("storagelimit: New needs a Node")
	}
	c := conf.For("storagelimit: Config")
	c.Duration("Period", &cfg.Period, 10*time.Second)
	c.Optional("GracePeriod", &cfg.GracePeriod, time.Second, cfg.NoGracePeriod)
	c.Optional("Timeout", &cfg.Timeout, 2*time.Minute, cfg.NoTimeout)
	if err := c.Err(); err != nil {
		return nil, err
	}
	cfg.Criticality.LegacyNamespaces = slices.Clone(cfg.Criticality.LegacyNamespaces)
	cfg.Clock = conf.Clock(cfg.Clock)
	cfg.Logger = conf.Logger(cfg.Logger)
	return &Enforcer{cfg: cfg, node: node}, nil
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
			e.cfg.Logger.Error("storagelimit: a call failed", "error", err)
		}
		_ = alarm.Sleep(ctx, e.cfg.Clock, e.cfg.Clock.Now().Add(e.cfg.Period))
	}
	_, err := e.measuring.Wait(context.WithoutCancel(ctx))
	return err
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

func (e *Enforcer) round(ctx context.Context) ([]eviction.Eviction, error) {
	pods, err := e.limitedPods(ctx)
	if err != nil || len(pods) == 0 {
		return nil, err
	}
	usage, measureErr := e.measure(ctx, pods)

	var evictions []eviction.Eviction
	for _, pod := range pods {
		if signal, message := check(pod.StorageLimits, usage[pod.ID]); signal != "" {
			evictions = append(evictions, eviction.Eviction{
				Pod: pod, Signal: signal, GracePeriod: e.cfg.GracePeriod, Reason: eviction.ReasonEvicted, Message: message,
			})
		}
	}

	errs := make([]error, len(evictions))
	var wg sync.WaitGroup
	for i, order := range evictions {
		e.cfg.Logger.Warn("storagelimit: a pod is over its limit", "pod", order.Pod.String(), "message", order.Message, "dryRun", e.cfg.DryRun)
		if !e.cfg.DryRun {
			wg.Go(func() { errs[i] = e.evict(ctx, order) })
		}
	}
	wg.Wait()
	return evictions, errors.Join(append(errs, measureErr)...)
}

// limitedPods lists the pods that have a limit and can be evicted.
func (e *Enforcer) limitedPods(ctx context.Context) ([]eviction.Pod, error) {
	ctx, cancel := alarm.WithLimit(ctx, e.cfg.Clock, e.cfg.Timeout)
	defer cancel()
	var all, limited []eviction.Pod
	err := guard.Call(func() (err error) {
		all, err = e.node.Pods(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("storagelimit: list pods: %w", err)
	}
	for _, pod := range all {
		if hasLimit(pod.StorageLimits) && !e.cfg.Criticality.IsCritical(pod) {
			limited = append(limited, pod)
		}
	}
	return limited, nil
}

func (e *Enforcer) measure(ctx context.Context, pods []eviction.Pod) (map[string]eviction.Storage, error) {
	ctx, cancel := alarm.WithLimit(ctx, e.cfg.Clock, e.cfg.Timeout)
	defer cancel()
	usage, err := e.measuring.Call(ctx, func(ctx context.Context) (map[string]eviction.Storage, error) {
		return e.node.StorageUsage(ctx, pods)
	})
	if err != nil {
		err = fmt.Errorf("storagelimit: measure pods: %w", err)
	}
	return usage, err
}

func (e *Enforcer) evict(ctx context.Context, order eviction.Eviction) error {
	ctx, cancel := alarm.WithLimit(ctx, e.cfg.Clock, e.cfg.Timeout)
	defer cancel()
	began := e.cfg.Clock.Now()
	err := guard.Call(func() error { return e.node.Evict(ctx, order) })
	if err != nil {
		err = fmt.Errorf("storagelimit: evict %s: %w", order.Pod, err)
	}
	if hook := e.cfg.Hooks.OnEviction; hook != nil {
		guard.Hook(e.cfg.Logger, "OnEviction", func() { hook(order, e.cfg.Clock.Since(began), err) })
	}
	return err
}
