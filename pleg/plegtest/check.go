package plegtest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/pleg"
)

// Driver changes the runtime that [Check] reads. A change may show some time
// after its call has returned.
type Driver interface {
	// Start starts a pod whose one container runs until it is stopped, and
	// returns the pod's ID. The name is a DNS label, different in each call of
	// one Check; use it or not.
	Start(ctx context.Context, name string) (pleg.PodID, error)
	// Stop ends the pod's container and leaves it in the runtime. It returns the
	// exit code that Inspect should show, which had better not be zero.
	Stop(ctx context.Context, id pleg.PodID) (exitCode int, err error)
	// Remove removes all that is left of the pod, running or not.
	Remove(ctx context.Context, id pleg.PodID) error
}

// CheckConfig configures Check. Its zero value works.
type CheckConfig struct {
	// Clock times the waits. Nil is the real one.
	Clock clock.Clock
	// StepTimeout bounds each change, with the wait for it to show. The default is 30s.
	StepTimeout time.Duration
	// PollPeriod is the pause between looks for a change. The default is 20ms.
	PollPeriod time.Duration
}

// Check starts, stops and removes two pods through d, and returns the first way
// in which rt breaks the contract of [pleg.Runtime], or nil. It checks that:
//
//   - List shows each pod once, and agrees with Inspect on version, instances and states;
//   - each change shows, with the exit code, and leaves the other pod as it was;
//   - an instance has an ID of its own, keeps it, and names a sandbox only if the pod has it;
//   - a pod that is unknown or removed has an empty status and no error;
//   - what a call returns is the caller's to change;
//   - a [pleg.Watcher] either returns [errors.ErrUnsupported], or sends the empty
//     hint and then one for each change, and returns when its context ends.
//
// Reads are made concurrently, so run it under the race detector. The runtime
// may hold other pods. Check removes its own when it fails, too.
func Check(ctx context.Context, rt pleg.Runtime, d Driver, cfg CheckConfig) (err error) {
	if rt == nil || d == nil {
		return errors.New("plegtest: Check needs a runtime and a driver")
	}
	fields := conf.For("plegtest: CheckConfig")
	fields.Duration("StepTimeout", &cfg.StepTimeout, 30*time.Second)
	fields.Duration("PollPeriod", &cfg.PollPeriod, 20*time.Millisecond)
	if err := fields.Err(); err != nil {
		return err
	}
	cfg.Clock = conf.Clock(cfg.Clock)

	c := &checker{runtime: rt, driver: d, cfg: cfg}
	first, second := &subject{name: "plegtest-first"}, &subject{name: "plegtest-second"}
	c.pods = []*subject{first, second}
	watchCtx, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	defer func() { err = errors.Join(err, c.cleanUp(context.WithoutCancel(ctx))) }()

	for _, step := range []struct {
		name string
		run  func(context.Context) error
	}{
		{"inspecting an unknown pod", func(ctx context.Context) error { return c.expect(ctx, &subject{id: "plegtest-unknown"}) }},
		{"subscribing", func(ctx context.Context) error { return c.hints.subscribe(ctx, watchCtx, rt) }},
		{"starting a pod", c.change(first, c.start)},
		{"starting a second pod", c.change(second, c.start)},
		{"changing what was returned", func(ctx context.Context) error { return c.checkOwnership(ctx, first.id) }},
		{"stopping a container", c.change(first, c.stop)},
		{"removing a stopped pod", c.change(first, c.remove)},
		{"removing a running pod", c.change(second, c.remove)},
		{"unsubscribing", func(ctx context.Context) error { stopWatching(); return c.hints.awaitEnd(ctx) }},
	} {
		if err := c.bounded(ctx, step.run); err != nil {
			return fmt.Errorf("plegtest: %s: %w", step.name, err)
		}
	}
	return nil
}

type checker struct {
	runtime pleg.Runtime
	driver  Driver
	cfg     CheckConfig
	pods    []*subject
	hints   hintLog
}

// subject is a pod of the check's, and what the runtime should say of it.
type subject struct {
	name        string
	id          pleg.PodID
	state       pleg.State // of its container; empty when the pod is absent
	exitCode    int
	containerID string // once seen
}

func (c *checker) bounded(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := alarm.WithTimeout(ctx, c.cfg.Clock, c.cfg.StepTimeout)
	defer cancel()
	return step(ctx)
}

// change returns the step that acts on one pod and waits for the consequences.
func (c *checker) change(pod *subject, act func(context.Context, *subject) error) func(context.Context) error {
	return func(ctx context.Context) error {
		c.hints.forget()
		if err := act(ctx, pod); err != nil {
			return fmt.Errorf("driver: %w", err)
		}
		if err := c.eventually(ctx, func() error { return c.expectAll(ctx) }); err != nil {
			return err
		}
		return c.hints.await(ctx, pod.id)
	}
}

func (c *checker) start(ctx context.Context, pod *subject) error {
	id, err := c.driver.Start(ctx, pod.name)
	if err != nil {
		return err
	}
	for _, other := range c.pods {
		if id == "" || id == other.id {
			return fmt.Errorf("the ID %q is empty or taken", id)
		}
	}
	pod.id, pod.state = id, pleg.StateRunning
	return nil
}

func (c *checker) stop(ctx context.Context, pod *subject) (err error) {
	pod.state = pleg.StateExited
	pod.exitCode, err = c.driver.Stop(ctx, pod.id)
	return err
}

func (c *checker) remove(ctx context.Context, pod *subject) error {
	pod.state = ""
	return c.driver.Remove(ctx, pod.id)
}

func (c *checker) cleanUp(ctx context.Context) (all error) {
	for _, pod := range c.pods {
		if pod.state == "" {
			continue
		}
		if err := c.bounded(ctx, func(ctx context.Context) error { return c.remove(ctx, pod) }); err != nil {
			all = errors.Join(all, fmt.Errorf("plegtest: cleaning up pod %q: %w", pod.id, err))
		}
	}
	return all
}

// eventually retries look while it finds only what time may mend.
func (c *checker) eventually(ctx context.Context, look func() error) error {
	var last error
	for {
		err := look()
		if errors.As(err, new(pendingError)) {
			last = err
		} else if err == nil || last == nil || ctx.Err() == nil {
			return err
		}
		if err := alarm.Sleep(ctx, c.cfg.Clock, c.cfg.Clock.Now().Add(c.cfg.PollPeriod)); err != nil {
			return fmt.Errorf("%w: %w", last, err)
		}
	}
}

// pendingError is a difference that a runtime which lags could also show.
type pendingError string

func (e pendingError) Error() string { return string(e) }
