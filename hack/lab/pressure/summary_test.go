package pressure

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
	kubelet "k8s.io/kubernetes/pkg/kubelet/eviction"
	"k8s.io/utils/clock"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/storagelimit"
)

// summarized is a node that both eviction managers can read.
type summarized struct {
	summary  *stats.Summary
	pods     []*v1.Pod
	separate bool // it has an imagefs of its own
}

func (n *summarized) Get(context.Context, bool) (*stats.Summary, error) { return n.summary, nil }
func (n *summarized) GetCPUAndMemoryStats(context.Context) (*stats.Summary, error) {
	return n.summary, nil
}
func (n *summarized) HasDedicatedImageFs(context.Context) (bool, error)     { return n.separate, nil }
func (n *summarized) HasDedicatedContainerFs(context.Context) (bool, error) { return false, nil }
func (n *summarized) DeleteUnusedImages(context.Context) error              { return nil }
func (n *summarized) DeleteAllUnusedContainers(context.Context) error       { return nil }

func (n *summarized) Summary(context.Context) (*stats.Summary, error) { return n.summary, nil }
func (n *summarized) Evict(context.Context, eviction.Eviction) error  { return nil }
func (n *summarized) Pods(context.Context) (pods []eviction.Pod, _ error) {
	for _, pod := range n.pods {
		pods = append(pods, kube.EvictionPod(pod, eviction.SourceAPI))
	}
	return pods, nil
}

// byKubelet runs one round of the kubelet's manager, and returns the victims' statuses by UID.
func (n *summarized) byKubelet(t *testing.T, signal, value string) map[string]v1.PodStatus {
	thresholds, err := kubelet.ParseThresholdConfig(nil, map[string]string{signal: value}, nil, nil, nil)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(klog.NewContext(t.Context(), logr.Discard()))
	defer cancel()
	evicted := map[string]v1.PodStatus{}
	kill := func(pod *v1.Pod, _ bool, _ *int64, update func(*v1.PodStatus)) error {
		var status v1.PodStatus
		update(&status)
		evicted[string(pod.UID)] = status
		cancel()
		return nil
	}
	m, _ := kubelet.NewManager(n, kubelet.Config{Thresholds: thresholds}, kill, n, n, new(record.FakeRecorder), new(v1.ObjectReference), clock.RealClock{}, true)
	m.Start(ctx, n, func() []*v1.Pod { return slices.Clone(n.pods) }, func(*v1.Pod) bool { return true }, time.Hour)
	synctest.Wait()
	return evicted
}

// byPodrig keeps the kubelet's order: pressure counts only in a round in which no pod is over a limit.
func (n *summarized) byPodrig(t *testing.T, signal, value string) (map[string]v1.PodStatus, []eviction.Eviction) {
	var cfg kube.SummaryConfig
	if n.separate {
		cfg.Layout = eviction.LayoutSeparate
	}
	observer, err := kube.NewSummaryObserver(n.Summary, cfg)
	require.NoError(t, err)
	node := struct {
		*kube.SummaryObserver
		*summarized
	}{observer, n}
	enforcer, err := storagelimit.New(node, storagelimit.Config{})
	require.NoError(t, err)
	evictions, err := enforcer.Step(t.Context())
	require.NoError(t, err)
	if len(evictions) == 0 {
		settings, err := eviction.KubeletConfig{Hard: map[string]string{signal: value}, MergeDefaults: new(false)}.Settings()
		require.NoError(t, err)
		m, err := eviction.New(node, node, eviction.Config{Settings: settings})
		require.NoError(t, err)
		d, err := m.Step(t.Context())
		require.NoError(t, err)
		if d.Outcome == eviction.OutcomeEvict {
			evictions = append(evictions, d.Eviction)
		}
	}
	evicted := map[string]v1.PodStatus{}
	for _, e := range evictions {
		i := slices.IndexFunc(n.pods, func(pod *v1.Pod) bool { return string(pod.UID) == e.Pod.ID })
		evicted[e.Pod.ID] = kube.EvictedStatus(n.pods[i], e, &n.summary.Pods[i], time.Now())
	}
	return evicted, evictions
}

// On the same Summary, the same pods go, with the same reason, message and condition.
func TestSummaryEvictionsAgreeWithTheKubelet(t *testing.T) {
	signals := []string{"memory.available", "nodefs.available", "imagefs.available", "nodefs.inodesFree", "pid.available"}
	seen := map[eviction.Signal]int{}
	for seed := range uint64(1000) {
		synctest.Test(t, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 5))
			node := randomSummary(rng)
			signal := signals[rng.IntN(len(signals))]
			value := []string{"50%", "600M"}[rng.IntN(2)]
			if value == "600M" && signal != "pid.available" && signal != "nodefs.inodesFree" {
				value = "600Mi" // the kubelet keeps a threshold's notation, where we take the usual one
			}
			want := node.byKubelet(t, signal, value)
			got, evictions := node.byPodrig(t, signal, value)
			require.Equal(t, want, got, "seed %d: %s<%s", seed, signal, value)
			for _, e := range evictions {
				seen[e.Signal]++
			}
			time.Sleep(time.Minute) // the kubelet waits for the cleanup of its victims
		})
	}
	require.Len(t, seen, len(signals)+3, "every signal and each kind of limit should come up: %v", seen)
}

func randomSummary(rng *rand.Rand) *summarized {
	const capacity = 1 << 30
	now := metav1.Now()
	below := func(n uint64) *uint64 { return new(1 + rng.Uint64N(n)) }
	mebibytes := func() resource.Quantity { return resource.MustParse(fmt.Sprint(1+rng.IntN(100), "Mi")) }
	used := func() *stats.FsStats { return &stats.FsStats{UsedBytes: below(30 << 20), InodesUsed: below(1e6)} }
	filesystem := func() *stats.FsStats {
		return &stats.FsStats{Time: now, AvailableBytes: below(capacity), CapacityBytes: new(uint64(capacity)), InodesFree: below(capacity), Inodes: new(uint64(capacity))}
	}
	available := below(capacity)
	n := &summarized{separate: rng.IntN(2) == 0, summary: &stats.Summary{Node: stats.NodeStats{
		Memory: &stats.MemoryStats{Time: now, AvailableBytes: available, WorkingSetBytes: new(capacity - *available)},
		Rlimit: &stats.RlimitStats{Time: now, MaxPID: new(int64(capacity)), NumOfRunningProcesses: new(rng.Int64N(capacity))},
		Fs:     filesystem(),
	}}}
	images := n.summary.Node.Fs
	if n.separate {
		images = filesystem()
	}
	n.summary.Node.Runtime = &stats.RuntimeStats{ImageFs: images}

	for i := range 1 + rng.IntN(4) {
		name := fmt.Sprint("pod", i)
		pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID("uid-" + name), Generation: 3}}
		pod.Spec.Priority = new([]int32{0, 0, 0, 100, eviction.SystemClusterCritical}[rng.IntN(5)])
		total := &stats.FsStats{UsedBytes: new(uint64), InodesUsed: new(uint64)}
		count := func(fs *stats.FsStats) *stats.FsStats {
			*total.UsedBytes += *fs.UsedBytes
			*total.InodesUsed += *fs.InodesUsed
			return fs
		}
		s := stats.PodStats{
			PodRef: stats.PodReference{Name: name, UID: string(pod.UID)}, EphemeralStorage: total,
			Memory: &stats.MemoryStats{WorkingSetBytes: below(200 << 20)}, ProcessStats: &stats.ProcessStats{ProcessCount: below(1e9)},
			VolumeStats: []stats.VolumeStats{{Name: "scratch", FsStats: *count(used())}},
		}
		pod.Spec.Volumes = []v1.Volume{{Name: "scratch", VolumeSource: v1.VolumeSource{EmptyDir: new(v1.EmptyDirVolumeSource)}}}
		if rng.IntN(4) == 0 {
			pod.Spec.Volumes[0].EmptyDir.SizeLimit = new(mebibytes())
		}
		if rng.IntN(5) == 0 {
			pod.Spec.Resources = &v1.ResourceRequirements{Requests: v1.ResourceList{v1.ResourceMemory: mebibytes()}}
		}
		limited := rng.IntN(4) == 0
		for j := range 1 + rng.IntN(3) {
			c := v1.Container{Name: fmt.Sprint("c", j)}
			c.Resources.Requests = v1.ResourceList{v1.ResourceMemory: mebibytes()}
			if limited {
				// A request of zero, since the kubelet subtracts it from a count of inodes.
				c.Resources.Requests[v1.ResourceEphemeralStorage] = resource.Quantity{}
				c.Resources.Limits = v1.ResourceList{v1.ResourceEphemeralStorage: mebibytes()}
			}
			if j < 2 {
				pod.Spec.Containers = append(pod.Spec.Containers, c)
			} else {
				c.RestartPolicy = new(v1.ContainerRestartPolicyAlways)
				pod.Spec.InitContainers = append(pod.Spec.InitContainers, c)
			}
			s.Containers = append(s.Containers, stats.ContainerStats{
				Name: c.Name, Rootfs: count(used()), Logs: count(used()), Memory: &stats.MemoryStats{WorkingSetBytes: below(100 << 20)},
			})
		}
		n.pods = append(n.pods, pod)
		n.summary.Pods = append(n.summary.Pods, s)
	}
	return n
}
