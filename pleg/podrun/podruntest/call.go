package podruntest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/podrig/podrig/pleg"
)

// Op is a kind of call.
type Op string

// The calls of a [Runtime]. StartContainer makes two, OpCreate and then OpStart.
const (
	OpList          Op = "List"
	OpInspect       Op = "Inspect"
	OpPull          Op = "Pull"
	OpCreate        Op = "Create"
	OpStart         Op = "Start"
	OpStop          Op = "Stop"
	OpRemove        Op = "Remove"
	OpExec          Op = "Exec"
	OpStartSandbox  Op = "StartSandbox"
	OpStopSandbox   Op = "StopSandbox"
	OpRemoveSandbox Op = "RemoveSandbox"
)

// The other calls of a [Node].
const (
	OpLoad    Op = "Store.Load"
	OpSave    Op = "Store.Save"
	OpDelete  Op = "Store.Delete"
	OpPods    Op = "Pods"
	OpReport  Op = "Report"
	OpObserve Op = "Observe" // what the machine has left
	OpMeasure Op = "Measure" // what the pods use
)

// ErrInjected is in every error that this package makes up.
var ErrInjected = errors.New("podruntest: injected fault")

// Call is one call, as it began. A field that does not apply to its Op is zero.
type Call struct {
	Op        Op
	Pod       pleg.PodID
	Container string // the container's name
	ID        string // of the instance or the sandbox, or a key of the store
	Attempt   int
	Grace     time.Duration
	Command   []string
	At        time.Time

	podVersion, version, sandbox string // of what is to be started
}

// String returns the call as in "Stop web/main" or "Exec web/main ready".
func (c Call) String() string {
	subject := string(c.Pod)
	if c.Container != "" {
		subject += "/" + c.Container
	}
	return strings.TrimSpace(strings.Join(slices.Concat([]string{string(c.Op), subject}, c.Command), " "))
}

// Match chooses calls. An empty field matches every call.
type Match struct {
	Op        Op
	Pod       pleg.PodID
	Container string
}

// Fail makes the calls that match return err, and do nothing. Nil makes them work again.
func (r *Runtime[C]) Fail(match Match, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failures[match] = err; err == nil {
		delete(r.failures, match)
	}
}

// Hang makes the calls that match wait. One whose context ends has done nothing. After
// release, those that still wait go ahead.
func (r *Runtime[C]) Hang(match Match) (release func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	released := r.hangs[match]
	if released == nil {
		released = make(chan struct{})
		r.hangs[match] = released
	}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.hangs[match] == released {
			delete(r.hangs, match)
			close(released)
		}
	}
}

// Calls returns the calls that have begun, in order. With no ops, that is all but List and
// Inspect, which are only counted.
func (r *Runtime[C]) Calls(ops ...Op) []Call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.calls), func(c Call) bool { return len(ops) > 0 && !slices.Contains(ops, c.Op) })
}

// Count returns how many calls of op have begun.
func (r *Runtime[C]) Count(op Op) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts[op]
}

// call makes a call whose effect, if it gets that far, runs under the lock.
func (r *Runtime[C]) call(ctx context.Context, c Call, effect func() error) error {
	if r.caller != nil {
		return r.caller.call(ctx, c, effect)
	}
	c.At = r.cfg.Clock.Now()
	r.mu.Lock()
	r.counts[c.Op]++
	if c.Op != OpList && c.Op != OpInspect && !r.cfg.NoCalls {
		r.calls = append(r.calls, c)
	}
	released := matching(r.hangs, c)
	r.mu.Unlock()
	if released != nil {
		select {
		case <-released:
		case <-ctx.Done():
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := matching(r.failures, c); err != nil {
		return err
	}
	return effect()
}

// matching returns the value of a Match that fits c, or a zero one.
func matching[V any](faults map[Match]V, c Call) (none V) {
	for _, op := range []Op{c.Op, ""} {
		for _, pod := range []pleg.PodID{c.Pod, ""} {
			for _, container := range []string{c.Container, ""} {
				if v, ok := faults[Match{op, pod, container}]; ok {
					return v
				}
			}
		}
	}
	return none
}
