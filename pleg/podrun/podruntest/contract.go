package podruntest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/benbjohnson/clock"
	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
)

// Contract is what [CheckRuntime] has to be told of your runtime.
type Contract[C any] struct {
	// Pod returns a pod with the given ID, and with containers of these names:
	//
	//   - "serves" runs until it is asked to stop;
	//   - "fails" exits at once with ExitCode;
	//   - "stubborn" ignores SIGTERM. Leave it out if your runtime cannot kill.
	Pod      func(id pleg.PodID) podrun.Pod[C]
	ExitCode int
	// These commands are run in "serves", if the runtime is a [podrun.Execer]. The defaults are
	// true, false and sleep 600.
	Succeeds, Fails, Hangs []string
	// StepTimeout bounds each step. Default: 1m.
	StepTimeout time.Duration
}

// CheckRuntime takes a pod through a runtime, and returns the first way in which that breaks
// the contract of [podrun.Runtime] or of an ability that it has, or nil. For a moment it runs a
// second beside it. It removes both, also when it fails, and touches no other pod. It works in
// real time and under synctest.
//
// plegtest.Check looks more closely at List, Inspect and Watch.
func CheckRuntime[C any](ctx context.Context, runtime podrun.Runtime[C], contract Contract[C]) error {
	c := &checker[C]{Contract: contract, runtime: runtime, clock: clock.New()}
	c.StepTimeout = cmp.Or(c.StepTimeout, time.Minute)
	if c.Pod != nil {
		c.pod = c.Pod("contract-1")
	}
	if c.pod.ID != "contract-1" || !c.has("serves") || !c.has("fails") || c.ExitCode == 0 {
		return errors.New(`podruntest: a Contract needs a Pod with the given ID and the containers "serves" and "fails", and an ExitCode other than 0`)
	}
	if err := c.step(ctx, "a pod that was never started", c.isAbsent); err != nil {
		return err
	}
	for _, step := range []struct {
		name string
		do   func(context.Context) error
	}{
		{"starting a sandbox", c.startSandbox},
		{"starting a container", c.startsOnce},
		{"running a second pod", c.keepsPodsApart},
		{"running commands", c.execs},
		{"a container that exits", c.exits},
		{"stopping a container", c.stops},
		{"stopping a container that ignores SIGTERM", c.kills},
		{"removing a container", c.removes},
		{"stopping a sandbox", c.stopSandbox},
		{"removing the pod", c.removePod},
	} {
		if err := c.step(ctx, step.name, step.do); err != nil {
			return errors.Join(err, c.step(context.WithoutCancel(ctx), "cleaning up", c.removePod))
		}
	}
	return nil
}

type checker[C any] struct {
	Contract[C]
	pod     podrun.Pod[C]
	runtime podrun.Runtime[C]
	clock   clock.Clock
	sandbox pleg.SandboxStatus
	ips     []string
	serves  string // the ID of that container's instance
}

func (c *checker[C]) step(ctx context.Context, name string, do func(context.Context) error) error {
	ctx, cancel := alarm.WithTimeout(ctx, c.clock, c.StepTimeout)
	defer cancel()
	if err := do(ctx); err != nil {
		return fmt.Errorf("podruntest: %s: %w", name, err)
	}
	return nil
}

func (c *checker[C]) sleep(ctx context.Context, d time.Duration) error {
	return alarm.Sleep(ctx, c.clock, c.clock.Now().Add(d))
}

func (c *checker[C]) has(name string) bool {
	return slices.ContainsFunc(c.pod.Containers, func(spec podrun.Container[C]) bool { return spec.Name == name })
}

func (c *checker[C]) instance(name string, attempt int) podrun.Instance[C] {
	i := podrun.Instance[C]{Pod: c.pod, Name: name, Attempt: attempt, Version: fmt.Sprint("version-", attempt), Sandbox: c.sandbox, IPs: c.ips}
	for _, spec := range c.pod.Containers {
		if spec.Name == name {
			i.Spec = spec.Spec
		}
	}
	return i
}

func (c *checker[C]) start(ctx context.Context, name string, attempt int) (id string, err error) {
	i := c.instance(name, attempt)
	if puller, ok := c.runtime.(podrun.Puller[C]); ok {
		if err := puller.Pull(ctx, i); err != nil {
			return "", fmt.Errorf("in Pull: %w", err)
		}
	}
	if id, err = c.runtime.StartContainer(ctx, i); err != nil {
		return "", fmt.Errorf("in StartContainer: %w", err)
	}
	shown, err := c.find(ctx, id)
	if err == nil && (shown.Name != i.Name || shown.Attempt != i.Attempt || shown.Version != i.Version || shown.SandboxID != c.sandbox.ID) {
		err = fmt.Errorf("%s was started with the Name %q, Attempt %d, Version %q and sandbox %q, and Inspect shows %+v", id, i.Name, i.Attempt, i.Version, c.sandbox.ID, shown)
	}
	return id, err
}

var errNotShown = errors.New("is not shown by Inspect")

func (c *checker[C]) find(ctx context.Context, id string) (pleg.ContainerStatus, error) {
	status, err := c.runtime.Inspect(ctx, c.pod.ID)
	if err != nil {
		return pleg.ContainerStatus{}, fmt.Errorf("in Inspect: %w", err)
	}
	for _, shown := range status.Containers {
		if shown.ID == id {
			return shown, nil
		}
	}
	return pleg.ContainerStatus{}, fmt.Errorf("the instance %q %w", id, errNotShown)
}

// is does not wait, since Inspect has to show the effect of every call that has returned.
func (c *checker[C]) is(ctx context.Context, id string, want pleg.State) error {
	shown, err := c.find(ctx, id)
	if err == nil && shown.State != want {
		return fmt.Errorf("%s should be %s, and Inspect shows it as %s", id, want, shown.State)
	}
	return err
}

func (c *checker[C]) listed(ctx context.Context) (pleg.Pod, error) {
	pods, err := c.runtime.List(ctx)
	if at := slices.IndexFunc(pods, func(p pleg.Pod) bool { return p.ID == c.pod.ID }); at >= 0 {
		return pods[at], err
	}
	return pleg.Pod{}, err
}

func (c *checker[C]) isAbsent(ctx context.Context) error {
	status, err1 := c.runtime.Inspect(ctx, c.pod.ID)
	listed, err2 := c.listed(ctx)
	if err := errors.Join(err1, err2); err != nil || status.Empty() && listed.ID == "" {
		return err
	}
	return fmt.Errorf("the runtime should have nothing of %s; List shows %+v, and Inspect %+v", c.pod.ID, listed, status)
}

func (c *checker[C]) startSandbox(ctx context.Context) error {
	sandboxer, ok := c.runtime.(podrun.Sandboxer[C])
	if !ok {
		return nil
	}
	id, err := sandboxer.StartSandbox(ctx, c.pod, 0)
	if err != nil {
		return err
	}
	_, _ = sandboxer.StartSandbox(ctx, c.pod, 0) // the first or an error: either is right
	status, err := c.runtime.Inspect(ctx, c.pod.ID)
	if err != nil {
		return err
	}
	if s := status.Sandboxes; len(s) != 1 || s[0].ID != id || s[0].State != pleg.StateRunning || s[0].Attempt != 0 {
		return fmt.Errorf("attempt 0 was asked for twice, so only %s should run, and Inspect shows %+v", id, s)
	}
	c.sandbox, c.ips = status.Sandboxes[0], status.IPs
	return nil
}

func (c *checker[C]) startsOnce(ctx context.Context) (err error) {
	// The attempt is the caller's to choose, as after the runtime has forgotten the earlier ones.
	if c.serves, err = c.start(ctx, "serves", 2); err != nil {
		return err
	}
	if err := errors.Join(c.is(ctx, c.serves, pleg.StateRunning), c.startAgain(ctx, "serves", 2, c.serves)); err != nil {
		return err
	}
	listed, err := c.listed(ctx)
	if err == nil && !slices.Contains(listed.Containers, pleg.Instance{ID: c.serves, State: pleg.StateRunning}) {
		return fmt.Errorf("%s runs, and List shows %+v", c.serves, listed)
	}
	return err
}

func (c *checker[C]) keepsPodsApart(ctx context.Context) error {
	second := &checker[C]{Contract: c.Contract, pod: c.Pod("contract-2"), runtime: c.runtime, clock: c.clock}
	err := second.startSandbox(ctx)
	if err == nil {
		second.serves, err = second.start(ctx, "serves", 2)
	}
	if err == nil && second.serves == c.serves {
		err = fmt.Errorf("instances of two pods have the one ID %q", c.serves)
	}
	if failed := second.removePod(ctx); failed != nil && err == nil {
		err = fmt.Errorf("in removing it twice, where an unknown instance should be no error: %w", failed)
	}
	if err != nil {
		return err
	}
	return c.is(ctx, c.serves, pleg.StateRunning)
}

func (c *checker[C]) startAgain(ctx context.Context, name string, attempt int, first string) error {
	before, _ := c.find(ctx, first) // the caller has found it
	id, refusal := c.runtime.StartContainer(ctx, c.instance(name, attempt))
	status, err := c.runtime.Inspect(ctx, c.pod.ID)
	second := func(s pleg.ContainerStatus) bool { return s.Name == name && s.Attempt == attempt && s.ID != first }
	if refusal == nil && id != first || slices.ContainsFunc(status.Containers, second) {
		return fmt.Errorf("attempt %d of %s was asked for twice, and has two instances", attempt, name)
	}
	if after, _ := c.find(ctx, first); err == nil && (after.State != before.State || !after.StartedAt.Equal(before.StartedAt)) {
		return fmt.Errorf("attempt %d of %s was asked for twice, and was started again", attempt, name)
	}
	return err
}

func (c *checker[C]) execs(ctx context.Context) error {
	execer, ok := c.runtime.(podrun.Execer)
	if !ok {
		return nil
	}
	run := func(timeout time.Duration, command []string, byDefault ...string) (int, error) {
		if len(command) == 0 {
			command = byDefault
		}
		return execer.ExecContainer(ctx, c.serves, command, timeout)
	}
	if code, err := run(0, c.Succeeds, "true"); code != 0 || err != nil {
		return errors.Join(fmt.Errorf("a command that succeeds should return 0 and no error, and returns %d", code), err)
	}
	if code, err := run(0, c.Fails, "false"); code == 0 || err != nil {
		return errors.Join(fmt.Errorf("a command that fails should return its exit code and no error, and returns %d", code), err)
	}
	if code, err := run(0, nil, "no-such-command"); code != 127 || err != nil {
		return errors.Join(fmt.Errorf("a command that does not exist should return 127 and no error, and returns %d", code), err)
	}
	if _, err := run(time.Second, c.Hangs, "sleep", "600"); !errors.Is(err, podrun.ErrExecTimeout) {
		return errors.Join(errors.New("a command that outlasts its timeout should return podrun.ErrExecTimeout"), err)
	}
	return nil
}

func (c *checker[C]) exits(ctx context.Context) error {
	for attempt := range 2 {
		id, err := c.start(ctx, "fails", attempt)
		var shown pleg.ContainerStatus
		for err == nil && shown.State != pleg.StateExited {
			if err = c.sleep(ctx, 20*time.Millisecond); err == nil {
				shown, err = c.find(ctx, id)
			}
		}
		if err != nil {
			return err
		}
		if shown.ExitCode != c.ExitCode || shown.ExitCodeUnknown {
			return fmt.Errorf("%s should have exited with %d, and Inspect shows %+v", id, c.ExitCode, shown)
		}
		if err := c.startAgain(ctx, "fails", attempt, id); err != nil {
			return err
		}
	}
	return c.is(ctx, c.serves, pleg.StateRunning)
}

func (c *checker[C]) stops(ctx context.Context) error {
	// The grace period is longer than the step, so a runtime that sits it out fails.
	for range 2 {
		if err := c.runtime.Stop(ctx, c.serves, 2*c.StepTimeout); err != nil {
			return fmt.Errorf("in Stop: %w", err)
		}
		if err := c.is(ctx, c.serves, pleg.StateExited); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker[C]) kills(ctx context.Context) error {
	if !c.has("stubborn") {
		return nil
	}
	// A program needs a moment to ignore the signal, and more on a busy machine.
	for attempt, warmUp := range []time.Duration{200 * time.Millisecond, 2 * time.Second, 10 * time.Second} {
		id, err := c.start(ctx, "stubborn", attempt)
		if err = errors.Join(err, c.sleep(ctx, warmUp)); err != nil {
			return err
		}
		impatient, cancel := alarm.WithTimeout(ctx, c.clock, time.Second)
		err = c.runtime.Stop(impatient, id, 2*c.StepTimeout)
		cancel()
		if err != nil {
			return c.killsInTime(ctx, id)
		}
		if err := c.is(ctx, id, pleg.StateExited); err != nil {
			return err
		}
	}
	return errors.New("it is killed before its grace period has ended")
}

// killsInTime follows a Stop with a long grace period, whose caller has given up.
func (c *checker[C]) killsInTime(ctx context.Context, id string) error {
	var stops errgroup.Group
	stops.Go(func() error { return c.runtime.Stop(ctx, id, time.Second) })
	stops.Go(func() error {
		return errors.Join(c.sleep(ctx, 300*time.Millisecond), c.runtime.Stop(ctx, id, 2*c.StepTimeout))
	})
	if err := stops.Wait(); err != nil {
		return fmt.Errorf("of several calls of Stop, the earliest deadline should hold: %w", err)
	}
	return c.is(ctx, id, pleg.StateExited)
}

func (c *checker[C]) removes(ctx context.Context) error {
	if err := c.runtime.Remove(ctx, c.serves); err != nil {
		return fmt.Errorf("in Remove: %w", err)
	}
	if _, err := c.find(ctx, c.serves); !errors.Is(err, errNotShown) {
		return errors.Join(fmt.Errorf("%s has been removed, and Inspect should not show it", c.serves), err)
	}
	if err := errors.Join(c.runtime.Stop(ctx, c.serves, time.Second), c.runtime.Remove(ctx, c.serves)); err != nil {
		return fmt.Errorf("an unknown instance should be no error for Stop or Remove: %w", err)
	}
	return nil
}

func (c *checker[C]) stopSandbox(ctx context.Context) error {
	sandboxer, ok := c.runtime.(podrun.Sandboxer[C])
	if !ok {
		return nil
	}
	if err := errors.Join(sandboxer.StopSandbox(ctx, c.sandbox.ID), sandboxer.StopSandbox(ctx, c.sandbox.ID)); err != nil {
		return err
	}
	status, err := c.runtime.Inspect(ctx, c.pod.ID)
	sandbox, _ := status.LatestSandbox()
	if _, kept := status.LatestContainer("fails"); err == nil && (sandbox.State != pleg.StateExited || !kept) {
		return fmt.Errorf("the sandbox should have exited and kept its containers, and Inspect shows %+v", status)
	}
	return err
}

// removePod does as a Runner does, and then again, since nothing unknown is an error.
func (c *checker[C]) removePod(ctx context.Context) error {
	status, err := c.runtime.Inspect(ctx, c.pod.ID)
	errs := []error{err}
	sandboxer, _ := c.runtime.(podrun.Sandboxer[C])
	for range 2 {
		for _, shown := range status.Containers {
			errs = append(errs, c.runtime.Stop(ctx, shown.ID, time.Second))
		}
		if remover, ok := c.runtime.(podrun.PodRemover); ok {
			errs = append(errs, remover.RemovePod(ctx, c.pod.ID))
		} else {
			for _, shown := range status.Containers {
				errs = append(errs, c.runtime.Remove(ctx, shown.ID))
			}
		}
		if sandboxer != nil {
			for _, s := range status.Sandboxes {
				errs = append(errs, sandboxer.StopSandbox(ctx, s.ID), sandboxer.RemoveSandbox(ctx, s.ID))
			}
		}
	}
	return errors.Join(append(errs, c.isAbsent(ctx))...)
}
