package podruntest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
)

// RuntimeConfig configures a Runtime. Its zero value works.
type RuntimeConfig[C any] struct {
	// Behavior says what an instance does. By default it runs until it is asked to stop.
	Behavior func(podrun.Instance[C]) Behavior
	// NotDurable says that the pods would die with the agent, so that it stops them as it ends.
	NotDurable bool
	// NoHints leaves changes to be found by the next List.
	NoHints bool
	// NoCalls keeps no record for [Runtime.Calls], as a benchmark needs.
	NoCalls bool
	Clock   clock.Clock // nil: the real one
}

// Behavior is what an instance does.
type Behavior struct {
	// RunFor, if set, has it exit by itself after that long, with ExitCode.
	RunFor   time.Duration
	ExitCode int
	// StopAfter is how long after SIGTERM it exits, with 143. If it is killed first, or
	// ignores SIGTERM, it exits with 137 when its grace period ends.
	StopAfter     time.Duration
	IgnoreSIGTERM bool
	// Commands are what its probes and hooks do, by their first word. Any other succeeds at once.
	Commands map[string]Command
}

// Command is what a command does in an instance.
type Command struct {
	RunFor   time.Duration
	ExitCode int
}

// Runtime is a [podrun.Runtime] in memory, with hints, pulls and exec. It never looks into
// a C. It is safe for concurrent use, and a call for one pod costs the same beside any number.
type Runtime[C any] struct {
	*machine[C]
	caller *process[C] // on a Node, the agent whose calls these are
}

// NewRuntime returns a Runtime with no pods.
func NewRuntime[C any](cfg RuntimeConfig[C]) *Runtime[C] {
	cfg.Clock = conf.Clock(cfg.Clock)
	return &Runtime[C]{machine: &machine[C]{
		cfg:  cfg,
		pods: map[pleg.PodID]*pod{}, instances: map[string]*instance{}, sandboxes: map[string]*sandbox{},
		hints:  map[*func(pleg.PodID)]context.CancelCauseFunc{},
		counts: map[Op]int{}, failures: map[Match]error{}, hangs: map[Match]chan struct{}{},
	}}
}

// List implements [pleg.Runtime].
func (r *Runtime[C]) List(ctx context.Context) ([]pleg.Pod, error) {
	var pods []pleg.Pod
	if err := r.call(ctx, Call{Op: OpList}, func() error { pods = r.list(); return nil }); err != nil {
		return nil, err
	}
	return pods, nil
}

// Inspect implements [pleg.Runtime].
func (r *Runtime[C]) Inspect(ctx context.Context, id pleg.PodID) (pleg.PodStatus, error) {
	var status pleg.PodStatus
	if err := r.call(ctx, Call{Op: OpInspect, Pod: id}, func() error { status = r.status(id); return nil }); err != nil {
		return pleg.PodStatus{}, err
	}
	return status, nil
}

// Watch implements [pleg.Watcher].
func (r *Runtime[C]) Watch(ctx context.Context, hint func(pleg.PodID)) error {
	if r.cfg.NoHints {
		return errors.ErrUnsupported
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	r.mu.Lock()
	if r.broken > 0 {
		r.mu.Unlock()
		return ErrInjected
	}
	r.hints[&hint] = end
	r.mu.Unlock()
	hint("")
	<-ctx.Done()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.hints, &hint)
	return context.Cause(ctx)
}

// Pull implements [podrun.Puller].
func (r *Runtime[C]) Pull(ctx context.Context, c podrun.Instance[C]) error {
	return r.call(ctx, Call{Op: OpPull, Pod: c.Pod.ID, Container: c.Name, Attempt: c.Attempt}, func() error { return nil })
}

// StartContainer implements [podrun.Runtime] in two calls, as CRI does. If OpStart fails,
// the instance stays in the state created. An attempt that is taken is an error.
func (r *Runtime[C]) StartContainer(ctx context.Context, c podrun.Instance[C]) (string, error) {
	var behavior Behavior
	if r.cfg.Behavior != nil {
		behavior = r.cfg.Behavior(c)
	}
	var i *instance
	call := Call{
		Op: OpCreate, Pod: c.Pod.ID, Container: c.Name, Attempt: c.Attempt,
		podVersion: c.Pod.Version, version: c.Version, sandbox: c.Sandbox.ID,
	}
	err := r.call(ctx, call, func() (err error) {
		i, err = r.create(c, behavior)
		return err
	})
	if err != nil {
		return "", err
	}
	call.Op, call.ID = OpStart, i.ID
	if err := r.call(ctx, call, func() error { return r.start(i) }); err != nil {
		return "", err
	}
	return i.ID, nil
}

// callFor describes a call for an instance, which is nil if it is unknown.
func (r *Runtime[C]) callFor(op Op, id string) (Call, *instance) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := r.instances[id]
	if i == nil {
		return Call{Op: op, ID: id}, nil
	}
	return Call{Op: op, ID: id, Pod: i.pod.id, Container: i.Name, Attempt: i.Attempt}, i
}

// Stop implements [podrun.Runtime].
func (r *Runtime[C]) Stop(ctx context.Context, id string, grace time.Duration) error {
	call, i := r.callFor(OpStop, id)
	call.Grace = grace
	var running bool
	err := r.call(ctx, call, func() error {
		r.stop(i, grace)
		running = i != nil && i.running()
		return nil
	})
	if err != nil || !running {
		return err
	}
	select {
	case <-i.exited:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Remove implements [podrun.Runtime]. An instance that runs is an error.
func (r *Runtime[C]) Remove(ctx context.Context, id string) error {
	call, _ := r.callFor(OpRemove, id)
	return r.call(ctx, call, func() error {
		i := r.instances[id]
		if i != nil && i.running() {
			return fmt.Errorf("%s is running", id)
		}
		r.remove(i)
		return nil
	})
}

// ExecContainer implements [podrun.Execer]. A command is killed when its instance exits.
func (r *Runtime[C]) ExecContainer(ctx context.Context, id string, command []string, timeout time.Duration) (int, error) {
	call, i := r.callFor(OpExec, id)
	call.Command = slices.Clone(command)
	var does Command
	err := r.call(ctx, call, func() error {
		if i == nil || !i.running() || len(command) == 0 {
			return fmt.Errorf("cannot run %q in %s: it takes a command and a running instance", command, id)
		}
		does = i.behavior.Commands[command[0]]
		return nil
	})
	if err != nil {
		return 0, err
	}
	if does.RunFor <= 0 {
		return does.ExitCode, nil
	}
	if timeout > 0 && timeout < does.RunFor {
		does, err = Command{RunFor: timeout}, podrun.ErrExecTimeout
	}
	done := make(chan struct{})
	defer alarm.At(r.cfg.Clock, r.cfg.Clock.Now().Add(does.RunFor), func() { close(done) }).Stop()
	select {
	case <-done:
		return does.ExitCode, err
	case <-i.exited:
		return killedCode, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// PodsOutliveAgent implements [podrun.Durable].
func (r *Runtime[C]) PodsOutliveAgent() bool { return !r.cfg.NotDurable }

// SandboxRuntime is a Runtime that is also a [podrun.Sandboxer].
type SandboxRuntime[C any] struct{ *Runtime[C] }

// WithSandboxes returns the same runtime, with a sandbox and an address for each pod.
func (r *Runtime[C]) WithSandboxes() SandboxRuntime[C] { return SandboxRuntime[C]{r} }

// StartSandbox implements [podrun.Sandboxer]. An attempt that is taken is an error.
func (r SandboxRuntime[C]) StartSandbox(ctx context.Context, pod podrun.Pod[C], attempt int) (string, error) {
	var id string
	err := r.call(ctx, Call{Op: OpStartSandbox, Pod: pod.ID, Attempt: attempt, podVersion: pod.Version}, func() (err error) {
		id, err = r.startSandbox(pod, attempt)
		return err
	})
	if err != nil {
		return "", err
	}
	return id, nil
}

// StopSandbox implements [podrun.Sandboxer]. It kills what still runs in the sandbox.
func (r SandboxRuntime[C]) StopSandbox(ctx context.Context, id string) error {
	return r.call(ctx, r.callForSandbox(OpStopSandbox, id), func() error { r.stopSandbox(r.sandboxes[id]); return nil })
}

// RemoveSandbox implements [podrun.Sandboxer]. The sandbox's instances go with it.
func (r SandboxRuntime[C]) RemoveSandbox(ctx context.Context, id string) error {
	return r.call(ctx, r.callForSandbox(OpRemoveSandbox, id), func() error { r.removeSandbox(r.sandboxes[id]); return nil })
}

func (r SandboxRuntime[C]) callForSandbox(op Op, id string) Call {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.sandboxes[id]; s != nil {
		return Call{Op: op, ID: id, Pod: s.pod.id, Attempt: s.Attempt}
	}
	return Call{Op: op, ID: id}
}
