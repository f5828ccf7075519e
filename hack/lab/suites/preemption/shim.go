//go:build suite

// Package preemption gives the tests of the kubelet's preemption a capacity.Ledger.
package preemption

import (
	"context"
	"errors"
	"strconv"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
	kubeleteviction "k8s.io/kubernetes/pkg/kubelet/eviction"
	"k8s.io/kubernetes/pkg/kubelet/lifecycle"
	_ "k8s.io/kubernetes/pkg/kubelet/preemption" // the peer
	_ "k8s.io/kubernetes/test/utils/ktesting"    // for the tests

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/capacity"
)

type admissionRequirement struct {
	resourceName v1.ResourceName
	quantity     int64
}

type admissionRequirementList []*admissionRequirement

type CriticalPodAdmissionHandler struct {
	getPodsFunc kubeleteviction.ActivePodsFunc
	killPodFunc kubeleteviction.KillPodFunc
	recorder    record.EventRecorder
}

// HandleAdmissionFailure returns the reasons that stand. As in the kubelet, a critical pod
// for which there is no room gets an error in their place.
func (h *CriticalPodAdmissionHandler) HandleAdmissionFailure(ctx context.Context, pod *v1.Pod, reasons []lifecycle.PredicateFailureReason, _ lifecycle.Operation) ([]lifecycle.PredicateFailureReason, error) {
	n := &node{pods: h.getPodsFunc(), kill: func(victim *v1.Pod) error { return h.killPodFunc(victim, true, nil, nil) }}
	byName := map[string][]lifecycle.PredicateFailureReason{}
	for _, reason := range reasons {
		name := reason.GetReason()
		if short, ok := reason.(*lifecycle.InsufficientResourceError); ok {
			n.shortfall = append(n.shortfall, &admissionRequirement{short.ResourceName, short.GetInsufficientAmount()})
			name = "OutOf" + string(short.ResourceName)
		} else {
			n.refusal = &eviction.RejectionError{Reason: name}
		}
		byName[name] = append(byName[name], reason)
	}

	err := n.admit(ctx, pod)
	rejection, rejected := errors.AsType[*eviction.RejectionError](err)
	if !rejected || n.refusal == nil && (eviction.Criticality{}).IsCritical(convert(pod, "")) {
		return nil, err
	}
	return byName[rejection.Reason], nil
}

func getPodsToPreempt(pod *v1.Pod, pods []*v1.Pod, shortfall admissionRequirementList) (victims []*v1.Pod, err error) {
	n := &node{pods: pods, shortfall: shortfall, kill: func(victim *v1.Pod) error {
		victims = append(victims, victim)
		return nil
	}}
	err = n.admit(context.Background(), pod)
	return victims, err
}

// node runs pods, and is too small for the next one by shortfall.
type node struct {
	pods      []*v1.Pod // a pod's ID is its index
	shortfall admissionRequirementList
	refusal   error // of the admitter before the Ledger

	mu   sync.Mutex // guards the calls of kill, since victims are stopped together
	kill func(*v1.Pod) error
}

func (n *node) admit(ctx context.Context, pod *v1.Pod) error {
	ledger, err := capacity.New(nil, capacity.Config{Before: []eviction.Admitter{n}, Preempter: n})
	if err != nil {
		return err
	}
	for i, running := range n.pods {
		if err := ledger.Adopt(convert(running, strconv.Itoa(i))); err != nil {
			return err
		}
	}
	next := convert(pod, "next")
	needed := ledger.Snapshot().Reserved
	needed[capacity.Pods]++
	allocatable := eviction.Resources{}
	for _, short := range n.shortfall {
		name := eviction.Resource(short.resourceName)
		allocatable[name] = needed[name] + next.Requests[name] - short.quantity
	}
	if err := ledger.SetAllocatable(allocatable); err != nil {
		panic(err) // returned, it would pass for a refusal
	}
	return ledger.Admit(ctx, next)
}

func (n *node) Admit(context.Context, eviction.Pod) error { return n.refusal }

func (n *node) Evict(_ context.Context, e eviction.Eviction) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	i, _ := strconv.Atoi(e.Pod.ID) // admit wrote it
	return n.kill(n.pods[i])
}

// convert takes an ID because the tests' pods have neither a name nor a UID.
func convert(pod *v1.Pod, id string) eviction.Pod {
	converted := kube.EvictionPod(pod, eviction.SourceAPI)
	converted.ID = id
	return converted
}
