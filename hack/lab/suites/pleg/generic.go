//go:build suite

// Package pleg gives the tests of the kubelet's PLEG a pleg.Generator, and those of its
// event stream a cri.Runtime.
package pleg

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	_ "k8s.io/component-base/metrics/testutil" // for the tests
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	_ "k8s.io/kubernetes/pkg/kubelet/container/testing" // for the tests
	peer "k8s.io/kubernetes/pkg/kubelet/pleg"
	"k8s.io/utils/clock"

	"github.com/podrig/podrig/contrib/clientgo"
	ours "github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/podcache"
)

type (
	PodLifecycleEvent = peer.PodLifecycleEvent
	RelistDuration    = peer.RelistDuration
)

const (
	ContainerStarted = peer.ContainerStarted
	ContainerDied    = peer.ContainerDied
	ContainerRemoved = peer.ContainerRemoved
	PodSync          = peer.PodSync
)

type GenericPLEG struct {
	ours    *ours.Generator
	runtime *listedRuntime
	events  *ours.Subscription
	channel chan *PodLifecycleEvent

	// The tests reach for these.
	relistDuration  *RelistDuration
	cache           statuses
	podsToReinspect dueInspects
	podRecords      map[types.UID]*podRecord // ignored: a Generator learns of pods by listing
}

type podRecord struct{ old, current *kubecontainer.Pod }

func NewGenericPLEG(runtime kubecontainer.Runtime, channel chan *PodLifecycleEvent, d *RelistDuration, _ kubecontainer.Cache, c clock.Clock) any {
	listed := &listedRuntime{runtime: runtime}
	g, err := ours.New(listed, ours.Config{
		RelistPeriod: d.RelistPeriod, UnhealthyAfter: d.RelistThreshold, Buffer: cap(channel), Clock: clientgo.Clock(c),
	})
	if err != nil {
		panic(err)
	}
	return &GenericPLEG{
		ours: g, runtime: listed, events: g.Subscribe(), channel: make(chan *PodLifecycleEvent, 1000),
		relistDuration: d, cache: statuses{g}, podsToReinspect: dueInspects{g}, podRecords: map[types.UID]*podRecord{},
	}
}

func (g *GenericPLEG) Watch() chan *PodLifecycleEvent { return g.channel }

func (g *GenericPLEG) RequestReinspect(id types.UID) { g.ours.Refresh(ours.PodID(id)) }

// Relist passes on the events as the kubelet names them: a sandbox is a container.
func (g *GenericPLEG) Relist(ctx context.Context) {
	_ = g.ours.Relist(ctx) // the kubelet's returns nothing
	poll, cancel := context.WithCancel(ctx)
	cancel()
	for {
		e, err := g.events.Next(poll)
		if err != nil {
			return
		}
		kind := strings.NewReplacer("Sandbox", "Container", "PodChanged", "PodSync").Replace(string(e.Type))
		g.channel <- &PodLifecycleEvent{ID: types.UID(e.Pod), Type: peer.PodLifeCycleEventType(kind), Data: e.ID}
	}
}

// Healthy includes readiness, as the kubelet's does.
func (g *GenericPLEG) Healthy() (bool, error) {
	err := g.ours.Healthy()
	return err == nil && g.ours.Snapshot().Refresher.Synced, err
}

type statuses struct{ g *ours.Generator }

func (s statuses) Get(id types.UID) (*kubecontainer.PodStatus, error) {
	status, err := s.g.Get(ours.PodID(id))
	native, ok := status.Native.(kubecontainer.PodStatus)
	if !ok {
		return &kubecontainer.PodStatus{ID: id}, err
	}
	native.IPs = status.IPs
	return &native, err
}

type dueInspects struct{ g *ours.Generator }

func (d dueInspects) Load(id types.UID) (struct{}, bool) {
	return struct{}{}, slices.ContainsFunc(d.g.Snapshot().Refresher.Loads, func(l podcache.LoadSnapshot) bool { return l.Key == string(id) })
}

// listedRuntime takes the states of an inspected pod from the last list, since the
// kubelet's fake runtime leaves them out of a status.
type listedRuntime struct {
	runtime kubecontainer.Runtime
	listed  []*kubecontainer.Pod
}

func (r *listedRuntime) List(ctx context.Context) (pods []ours.Pod, err error) {
	r.listed, err = r.runtime.GetPods(ctx, true)
	for _, pod := range r.listed {
		pods = append(pods, statusOf(pod).Summary())
	}
	return pods, err
}

func (r *listedRuntime) Inspect(ctx context.Context, id ours.PodID) (ours.PodStatus, error) {
	i := slices.IndexFunc(r.listed, func(pod *kubecontainer.Pod) bool { return pod.ID == types.UID(id) })
	if i < 0 {
		return ours.PodStatus{ID: id}, nil
	}
	native, err := r.runtime.GetPodStatus(ctx, r.listed[i])
	if err != nil {
		return ours.PodStatus{}, err
	}
	status := statusOf(r.listed[i])
	status.IPs = native.IPs
	status.Native = *native
	return status, nil
}

func statusOf(pod *kubecontainer.Pod) ours.PodStatus {
	status := ours.PodStatus{ID: ours.PodID(pod.ID)}
	for _, s := range pod.Sandboxes {
		status.Sandboxes = append(status.Sandboxes, ours.SandboxStatus{ID: s.ID.ID, State: ours.State(s.State)})
	}
	for _, c := range pod.Containers {
		status.Containers = append(status.Containers, ours.ContainerStatus{ID: c.ID.ID, Name: c.Name, State: ours.State(c.State)})
	}
	return status
}
