//go:build suite

// Package eviction gives the tests of the kubelet's eviction manager an eviction.Manager
// and a storagelimit.Enforcer, on a kube.SummaryObserver.
package eviction

import (
	"context"
	"errors"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	statsapi "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
	peer "k8s.io/kubernetes/pkg/kubelet/eviction"
	"k8s.io/kubernetes/pkg/kubelet/lifecycle"
	"k8s.io/utils/clock"

	"github.com/podrig/podrig/contrib/clientgo"
	ours "github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/storagelimit"
)

type (
	Config                   = peer.Config
	nodeConditionsObservedAt struct{}
	thresholdsObservedAt     struct{}
)

type summaryProvider interface {
	Get(ctx context.Context, update bool) (*statsapi.Summary, error)
}

// managerImpl has the fields that the tests set.
type managerImpl struct {
	clock                         clock.WithTicker
	config                        Config
	killPodFunc                   peer.KillPodFunc
	imageGC                       peer.ImageGC
	containerGC                   peer.ContainerGC
	summaryProvider               summaryProvider
	localStorageCapacityIsolation bool
	nodeConditions                []v1.NodeConditionType // for Admit without synchronize

	// These are ignored.
	recorder                     record.EventRecorder
	nodeRef                      *v1.ObjectReference
	dedicatedImageFs             *bool
	nodeConditionsLastObservedAt nodeConditionsObservedAt
	thresholdsFirstObservedAt    thresholdsObservedAt

	// The first synchronize sets these.
	agent    *agent
	manager  *ours.Manager
	enforcer *storagelimit.Enforcer
}

func (m *managerImpl) synchronize(ctx context.Context, disks peer.DiskInfoProvider, pods peer.ActivePodsFunc) ([]*v1.Pod, error) {
	if m.manager == nil {
		m.build(layoutOf(must(disks.HasDedicatedImageFs(ctx)), must(disks.HasDedicatedContainerFs(ctx))))
	}
	m.agent.pods = pods()
	before := len(m.agent.evicted)
	var err error
	if m.localStorageCapacityIsolation {
		_, err = m.enforcer.Step(ctx)
	}
	_, stepErr := m.manager.Step(ctx)

	// Pods that exceed their limits are stopped together, and the tests expect them in order.
	evicted := m.agent.evicted[before:]
	return slices.DeleteFunc(slices.Clone(m.agent.pods), func(pod *v1.Pod) bool { return !slices.Contains(evicted, pod) }), errors.Join(err, stepErr)
}

func (m *managerImpl) build(layout ours.Layout) {
	ourClock := clientgo.Clock(m.clock)
	m.agent = &agent{provider: m.summaryProvider, kill: m.killPodFunc}
	node := m.agent.observed(layout)

	settings := settingsOf(m.config.Thresholds)
	settings.MaxPodGracePeriod = time.Duration(m.config.MaxPodGracePeriodSeconds) * time.Second
	settings.PressureTransitionPeriod = m.config.PressureTransitionPeriod
	m.manager = must(ours.New(node, node, ours.Config{
		Settings:   settings,
		Reclaimers: map[ours.Resource][]ours.ReclaimFunc{ours.EphemeralStorage: m.reclaimers(layout)},
		Clock:      ourClock,
	}))
	m.enforcer = must(storagelimit.New(node, storagelimit.Config{Clock: ourClock}))
}

// reclaimers delete containers and then images, each if they are on the filesystem that is short.
func (m *managerImpl) reclaimers(layout ours.Layout) []ours.ReclaimFunc {
	holdsImages := func(signal ours.Signal) bool {
		switch signal {
		case ours.NodeFSAvailable, ours.NodeFSInodesFree:
			return layout == ours.LayoutSingle
		case ours.ContainerFSAvailable, ours.ContainerFSInodesFree:
			return layout != ours.LayoutSplit
		}
		return true
	}
	containers := func(ctx context.Context, signal ours.Signal) error {
		if holdsImages(signal) == (layout == ours.LayoutSplit) {
			return nil
		}
		return m.containerGC.DeleteAllUnusedContainers(ctx)
	}
	images := func(ctx context.Context, signal ours.Signal) error {
		if !holdsImages(signal) {
			return nil
		}
		return m.imageGC.DeleteUnusedImages(ctx)
	}
	return []ours.ReclaimFunc{containers, images}
}

func (m *managerImpl) IsUnderMemoryPressure() bool { return m.has(ours.MemoryPressure) }
func (m *managerImpl) IsUnderDiskPressure() bool   { return m.has(ours.DiskPressure) }
func (m *managerImpl) IsUnderPIDPressure() bool    { return m.has(ours.PIDPressure) }

func (m *managerImpl) has(condition ours.Condition) bool {
	conditions, _ := m.manager.Conditions()
	return slices.Contains(conditions, condition)
}

func (m *managerImpl) Admit(ctx context.Context, attrs *lifecycle.PodAdmitAttributes) lifecycle.PodAdmitResult {
	if m.manager != nil {
		return lifecycle.PodAdmitResult{Admit: m.manager.Admit(ctx, podOf(attrs.Pod)) == nil}
	}
	signals := map[ours.Signal]ours.Reading{}
	for condition, signal := range map[v1.NodeConditionType]ours.Signal{v1.NodeMemoryPressure: ours.MemoryAvailable, v1.NodeDiskPressure: ours.NodeFSAvailable} {
		signals[signal] = ours.Reading{Available: 1 << 30, Capacity: 1 << 30}
		if slices.Contains(m.nodeConditions, condition) {
			signals[signal] = ours.Reading{Capacity: 1 << 30}
		}
	}
	policy := must(ours.NewPolicy(ours.Config{}))
	policy.Observe(time.Now(), ours.Observation{Signals: signals})
	return lifecycle.PodAdmitResult{Admit: policy.Admit(time.Now(), podOf(attrs.Pod)) == nil}
}

func (m *managerImpl) emptyDirLimitEviction(_ klog.Logger, stats statsapi.PodStats, pod *v1.Pod) bool {
	a := &agent{provider: fixedSummary{Pods: []statsapi.PodStats{stats}}, kill: m.killPodFunc, pods: []*v1.Pod{pod}}
	enforcer := must(storagelimit.New(a.observed(ours.LayoutSingle), storagelimit.Config{}))
	return len(must(enforcer.Step(context.Background()))) > 0
}

func layoutOf(ownImageFS, ownContainerFS bool) ours.Layout {
	switch {
	case !ownImageFS:
		return ours.LayoutSingle
	case ownContainerFS:
		return ours.LayoutSplit
	}
	return ours.LayoutSeparate
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
