package kube_test

import (
	"context"
	"encoding/json"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/eviction/storagelimit"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

const summaryJSON = `{
  "node": {
    "memory": {"availableBytes": 10, "workingSetBytes": 90},
    "systemContainers": [
      {"name": "pods", "memory": {"availableBytes": 20, "workingSetBytes": 18446744073709551615}},
      {"name": "kubelet", "memory": {"availableBytes": 1, "workingSetBytes": 1}}],
    "fs": {"availableBytes": 30, "capacityBytes": 300, "inodesFree": 0, "inodes": 0},
    "runtime": {"imageFs": {"availableBytes": 40, "inodesFree": 4, "inodes": 8}},
    "rlimit": {"maxpid": 1000, "curproc": 100}},
  "pods": [
    {"podRef": {"uid": "u1", "namespace": "shop", "name": "web"},
     "memory": {"workingSetBytes": 50}, "process_stats": {"process_count": 3},
     "containers": [{"name": "app", "rootfs": {"usedBytes": 100, "inodesUsed": 1}, "logs": {"usedBytes": 20}}],
     "volume": [{"name": "cache", "usedBytes": 3}, {"name": "claim", "usedBytes": 9999}],
     "ephemeral-storage": {"usedBytes": 123, "inodesUsed": 7}},
    {"podRef": {"uid": "u2", "namespace": "shop", "name": "bare"}}]}`

// summarySource serves one Summary, whatever is evicted.
type summarySource struct {
	summary *stats.Summary
	err     error
	pods    []eviction.Pod
}

func (s *summarySource) Summary(context.Context) (*stats.Summary, error) { return s.summary, s.err }
func (s *summarySource) Pods(context.Context) ([]eviction.Pod, error)    { return s.pods, nil }
func (s *summarySource) Evict(_ context.Context, e eviction.Eviction) error {
	s.pods = slices.DeleteFunc(slices.Clone(s.pods), func(pod eviction.Pod) bool { return pod.ID == e.Pod.ID })
	return nil
}

// summaryNode is how an agent makes an Evictor and a storagelimit.Node of the observer.
type summaryNode struct {
	*kube.SummaryObserver
	*summarySource
}

var (
	_ admission.Node         = (*kube.SummaryObserver)(nil)
	_ admission.StorageMeter = (*kube.SummaryObserver)(nil)
	_ storagelimit.Node      = summaryNode{}
)

func newSummaryNode(t *testing.T, layout eviction.Layout) (summaryNode, *summarySource) {
	source := &summarySource{pods: []eviction.Pod{{ID: "u1"}, {ID: "shop/bare"}, {ID: "u3", Namespace: "shop", Name: "web"}}}
	require.NoError(t, json.Unmarshal([]byte(summaryJSON), &source.summary))
	observer, err := kube.NewSummaryObserver(source.Summary, kube.SummaryConfig{Layout: layout})
	require.NoError(t, err)
	return summaryNode{observer, source}, source
}

func TestSummarySignals(t *testing.T) {
	node, _ := newSummaryNode(t, eviction.LayoutSeparate)
	for resource, want := range map[eviction.Resource]map[eviction.Signal]eviction.Reading{
		eviction.Memory: {
			eviction.MemoryAvailable:            {Available: 10, Capacity: 100},
			eviction.AllocatableMemoryAvailable: {Available: 20, Capacity: math.MaxInt64},
		},
		eviction.EphemeralStorage: {
			eviction.NodeFSAvailable:   {Available: 30, Capacity: 300},
			eviction.ImageFSInodesFree: {Available: 4, Capacity: 8},
		},
		eviction.PIDs: {eviction.PIDAvailable: {Available: 900, Capacity: 1000}},
	} {
		o, err := node.Observe(t.Context(), resource)
		require.NoError(t, err)
		assert.Equal(t, eviction.Observation{Signals: want, Layout: eviction.LayoutSeparate}, o)
	}
}

func TestSummaryUsage(t *testing.T) {
	for layout, container := range map[eviction.Layout]int64{"": 120, eviction.LayoutSeparate: 20} {
		node, source := newSummaryNode(t, layout)
		usage, err := node.Usage(t.Context(), eviction.Memory, source.pods)
		require.NoError(t, err)
		assert.Equal(t, map[string]eviction.Usage{
			"u1":        {Memory: 50, Processes: 3, Layers: eviction.DiskUsage{Bytes: 100, Inodes: 1}, Local: eviction.DiskUsage{Bytes: 23, Inodes: 6}},
			"shop/bare": {},
		}, usage, "a new pod under an old name has no statistics")

		storage, err := node.StorageUsage(t.Context(), source.pods)
		require.NoError(t, err)
		assert.Equal(t, eviction.Storage{
			Total: 123, Containers: map[string]int64{"app": container}, Volumes: map[string]int64{"cache": 3, "claim": 9999},
		}, storage["u1"])
	}
}

func TestAnOldSummaryCostsNoSecondPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, source := newSummaryNode(t, "")
		m, err := eviction.New(node, node, eviction.Config{Settings: eviction.Settings{
			NoDefaults: true, Hard: eviction.Thresholds{eviction.MemoryAvailable: {Quantity: 11}},
		}})
		require.NoError(t, err)
		for left := 2; left > 0; left-- {
			source.summary.Node.Memory.Time = metav1.Now()
			for range 3 {
				time.Sleep(time.Second)
				_, err = m.Step(t.Context())
				require.NoError(t, err)
			}
			assert.Len(t, source.pods, left)
		}
	})
}

type idleCall = lifecycle.Call[string, struct{}]

// idleHandler has pods that do nothing.
type idleHandler struct{}

func (idleHandler) Sync(context.Context, idleCall) (lifecycle.Result, error) {
	return lifecycle.Result{}, nil
}
func (idleHandler) Terminating(context.Context, idleCall) error { return nil }
func (idleHandler) Terminated(context.Context, idleCall) error  { return nil }

func TestAnOldSummaryCostsNoSecondPodUnderAdmission(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, source := newSummaryNode(t, "")
		source.summary.Node.Memory.Time = metav1.Now()
		var cfg admission.Config[string, struct{}]
		cfg.Eviction.Settings = eviction.Settings{NoDefaults: true, Hard: eviction.Thresholds{eviction.MemoryAvailable: {Quantity: 11}}}
		describe := func(string, struct{}) eviction.Pod { return eviction.Pod{} }
		workers, err := admission.New(idleHandler{}, describe, node.SummaryObserver, cfg)
		require.NoError(t, err)
		for _, pod := range source.pods {
			workers.Adopt(pod.ID)
			workers.Update(pod.ID, struct{}{})
		}
		time.Sleep(time.Second)
		go func() { _ = workers.Run(t.Context()) }()
		time.Sleep(time.Minute)
		assert.Len(t, workers.Ledger().Pods(), 2)
	})
}

func TestSummaryErrors(t *testing.T) {
	node, source := newSummaryNode(t, "")
	source.summary = nil
	_, err := node.Observe(t.Context(), eviction.Memory)
	require.ErrorContains(t, err, "the source returned none")
	source.err = assert.AnError
	_, err = node.Usage(t.Context(), eviction.Memory, nil)
	require.ErrorIs(t, err, assert.AnError)

	_, err = kube.NewSummaryObserver(source.Summary, kube.SummaryConfig{Layout: "both"})
	require.ErrorContains(t, err, `SummaryConfig.Layout is "both"`)
	_, err = kube.NewSummaryObserver(nil, kube.SummaryConfig{})
	require.ErrorContains(t, err, "needs a source")
}
