package capacity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/internal/overdue"
)

// The reasons that this package gives, for a pod's status. A pod that does not fit
// gets "OutOf" and the resource's name, as from the kubelet: "OutOfmemory".
const (
	// ReasonPreempting is for a pod that was stopped to make room.
	ReasonPreempting = "Preempting"
	// ReasonNodePorts is for a pod that wants a host port which another pod has.
	ReasonNodePorts = "NodePorts"
	// ReasonInvalidPod is for a pod with no ID, or with a negative request.
	ReasonInvalidPod = "InvalidPod"
)

// Reserver is the part of a [Ledger] that a pod's worker uses.
type Reserver interface {
	eviction.Admitter
	Adopt(pod eviction.Pod) error
	Release(id string)
}

// Internals
//
// A Ledger has no goroutine of its own, and one lock, under which no user code
// runs. The Admit of a critical pod that does not fit becomes the preemptor: it
// starts a goroutine for each victim, and waits for them with the lock dropped.
// Other critical pods wait for a change, and then look again.

// Ledger records what a node's pods have reserved. It is safe for concurrent use.
type Ledger struct {
	cfg   Config
	calls *overdue.Tracker // of the Preempter

	mu      sync.Mutex // guards the fields below, and every reservation
	state   state
	waiting int // critical pods that wait for a preemption to end
}

var _ Reserver = (*Ledger)(nil)

// New returns an empty Ledger for a node with those allocatable resources. One of
// package eviction's built-in resources, or [Pods], is not limited if it is left
// out. Of any other resource that is left out, the node has none.
func New(allocatable eviction.Resources, cfg Config) (*Ledger, error) {
	if err := cfg.setDefaults(); err != nil {
		return nil, err
	}
	l := &Ledger{cfg: cfg, state: newState(), calls: overdue.NewTracker(cfg.Clock, cfg.Logger)}
	if err := l.SetAllocatable(allocatable); err != nil {
		return nil, err
	}
	return l, nil
}

// SetAllocatable replaces what the node has, as when a device comes or goes. Pods
// keep their reservations.
func (l *Ledger) SetAllocatable(allocatable eviction.Resources) error {
	if err := checkAmounts(allocatable); err != nil {
		return fmt.Errorf("capacity: allocatable %w", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.allocatable = maps.Clone(allocatable)
	l.state.announceChange()
	return nil
}

// Admit reserves pod's requests and returns nil, or reserves nothing and returns an
// error that holds an [*eviction.RejectionError]. It blocks only for a critical pod
// that does not fit. If a preemption fails or ctx ends, the error wraps that cause
// too, and the pod may be retried. An error from [Config.Before] is passed on as it is.
//
// Admitting an ID again resizes its reservation. Only requests that grow are
// checked, and a refusal leaves the old reservation in place. The victim of a
// preemption is refused, with Retry set, until it has been released. Pods are told
// apart by ID alone, so a static pod and its mirror would each take room.
func (l *Ledger) Admit(ctx context.Context, pod eviction.Pod) error {
	if !l.holds(pod.ID) {
		for _, admitter := range l.cfg.Before {
			if err := admitter.Admit(ctx, pod); err != nil {
				return err
			}
		}
	}
	rejection, cause := l.admit(ctx, pod)
	if rejection != nil && (pod.Source == eviction.SourceStatic || cause != nil) {
		rejection.Retry = true
	}
	l.reportAdmit(pod, rejection)
	switch {
	case rejection == nil:
		return nil
	case cause == nil:
		return rejection
	}
	return fmt.Errorf("capacity: %w: %w", cause, rejection)
}

func (l *Ledger) reportAdmit(pod eviction.Pod, rejection *eviction.RejectionError) {
	hook := l.cfg.Hooks.OnAdmit
	if hook == nil {
		return
	}
	if rejection != nil {
		copied := *rejection // so that the hook cannot change the answer
		rejection = &copied
	}
	guard.Hook(l.cfg.Logger, "OnAdmit", func() { hook(pod, rejection) })
}

func (l *Ledger) holds(id string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, held := l.state.pods[id]
	return held
}

func (l *Ledger) admit(ctx context.Context, pod eviction.Pod) (rejection *eviction.RejectionError, cause error) {
	if err := checkPod(pod); err != nil {
		return &eviction.RejectionError{Reason: ReasonInvalidPod, Message: fmt.Sprintf("The pod's %v.", err)}, nil
	}
	pod.Granted = nil // it is granted its Requests, or nothing
	l.mu.Lock()
	defer l.mu.Unlock()
	for {
		if held, ok := l.state.pods[pod.ID]; ok && held.preempted {
			// Its reservation is about to go, whatever this call answers. Without
			// Retry, its worker would end it before the Preempter gave it its grace.
			return &eviction.RejectionError{
				Reason: ReasonPreempting, Message: "The pod is being stopped to make room for a critical pod.", Retry: true,
			}, nil
		}
		if port, holder := l.state.portConflict(&pod); holder != nil {
			// A scheduler avoids such conflicts, so the holder is most often on its way out.
			return &eviction.RejectionError{Reason: ReasonNodePorts, Message: fmt.Sprintf("The %s is taken.", port), Retry: true}, nil
		}
		short := l.state.shortfall(&pod)
		switch {
		case short == nil:
			l.state.reserve(pod)
			return nil, nil
		case !l.mayPreempt(pod):
			rejection = l.state.outOf(&pod, short)
			// The victims and the preemptor both count for now, so there may be room later.
			rejection.Retry = l.state.preemptor != nil
			return rejection, nil
		case l.state.preemptor == nil:
			return l.preemptLocked(ctx, pod, short)
		}
		if err := l.awaitPreemptionLocked(ctx); err != nil {
			return l.state.outOf(&pod, short), err
		}
	}
}

func (l *Ledger) mayPreempt(pod eviction.Pod) bool {
	return l.cfg.Preempter != nil && !pod.NoPreempt && l.cfg.Criticality.IsCritical(pod)
}

// AdmitAll admits pods that arrived together: static pods first, then the other
// critical ones, then the rest, each group in the order given. So none is admitted
// only to be preempted by another of them. The i-th error is Admit's for pods[i].
func (l *Ledger) AdmitAll(ctx context.Context, pods []eviction.Pod) []error {
	var static, critical, rest []int
	for i, pod := range pods {
		switch {
		case pod.Source == eviction.SourceStatic:
			static = append(static, i)
		case l.cfg.Criticality.IsCritical(pod):
			critical = append(critical, i)
		default:
			rest = append(rest, i)
		}
	}
	errs := make([]error, len(pods))
	for _, i := range slices.Concat(static, critical, rest) {
		errs[i] = l.Admit(ctx, pods[i])
	}
	return errs
}

// Adopt reserves the requests of a pod that already runs, whether or not they fit.
// It fails only for a pod with no ID or with a negative request.
func (l *Ledger) Adopt(pod eviction.Pod) error {
	if err := checkPod(pod); err != nil {
		return fmt.Errorf("capacity: adopt pod %q: its %w", pod, err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.reserve(pod)
	return nil
}

// Release frees what the pod with that ID has reserved, if anything. It does not
// stop an Admit that has yet to return.
func (l *Ledger) Release(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.release(id)
}

// Pods returns the pods that hold a reservation, by ID, as an [eviction.Evictor]
// has to list them.
func (l *Ledger) Pods() []eviction.Pod {
	l.mu.Lock()
	pods := make([]eviction.Pod, 0, len(l.state.pods))
	for _, held := range l.state.pods {
		pods = append(pods, held.pod)
	}
	l.mu.Unlock()
	slices.SortFunc(pods, func(a, b eviction.Pod) int { return cmp.Compare(a.ID, b.ID) })
	return pods
}

func checkPod(pod eviction.Pod) error {
	if pod.ID == "" {
		return errors.New("ID is empty")
	}
	if err := checkAmounts(pod.Requests); err != nil {
		return fmt.Errorf("request for %w", err)
	}
	return nil
}
