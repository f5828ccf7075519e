//go:build suite

package eviction

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	statsapi "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
	peer "k8s.io/kubernetes/pkg/kubelet/eviction"
	kubetypes "k8s.io/kubernetes/pkg/kubelet/types"
	"k8s.io/utils/ptr"

	"github.com/podrig/podrig/contrib/kube"
	ours "github.com/podrig/podrig/eviction"
)

// agent has the Summary, the pods and the evictions of the tests' fakes.
type agent struct {
	provider summaryProvider
	kill     peer.KillPodFunc
	pods     []*v1.Pod

	mu      sync.Mutex // guards evicted and the calls of kill
	evicted []*v1.Pod
}

// observedAgent is an Observer, an Evictor and a storagelimit.Node.
type observedAgent struct {
	*agent
	*kube.SummaryObserver
}

func (a *agent) observed(layout ours.Layout) observedAgent {
	return observedAgent{a, must(kube.NewSummaryObserver(a.Summary, kube.SummaryConfig{Layout: layout}))}
}

// idLocked changes with each eviction of a pod. The tests go on listing a victim, and
// mean its replacement, where a Manager would see a victim that does not go.
func (a *agent) idLocked(uid string) string {
	lives := 0
	for _, pod := range a.evicted {
		if string(pod.UID) == uid {
			lives++
		}
	}
	return fmt.Sprintf("%s#%d", uid, lives)
}

func (a *agent) Pods(context.Context) (pods []ours.Pod, _ error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, pod := range a.pods {
		converted := podOf(pod)
		converted.ID = a.idLocked(converted.ID)
		pods = append(pods, converted)
	}
	return pods, nil
}

func (a *agent) Summary(ctx context.Context) (*statsapi.Summary, error) {
	summary := *must(a.provider.Get(ctx, true))
	summary.Pods = slices.Clone(summary.Pods)
	a.mu.Lock()
	defer a.mu.Unlock()
	for i := range summary.Pods {
		pod := &summary.Pods[i]
		pod.PodRef.UID = a.idLocked(pod.PodRef.UID)
		if pod.EphemeralStorage == nil {
			pod.EphemeralStorage = totalStorage(pod)
		}
	}
	return &summary, nil
}

// totalStorage is a sum that a real Summary has, and the tests leave out.
func totalStorage(pod *statsapi.PodStats) *statsapi.FsStats {
	var bytes, inodes uint64
	add := func(fs *statsapi.FsStats) {
		if fs != nil {
			bytes += ptr.Deref(fs.UsedBytes, 0)
			inodes += ptr.Deref(fs.InodesUsed, 0)
		}
	}
	for _, c := range pod.Containers {
		add(c.Rootfs)
		add(c.Logs)
	}
	for _, volume := range pod.VolumeStats {
		add(&volume.FsStats)
	}
	return &statsapi.FsStats{UsedBytes: &bytes, InodesUsed: &inodes}
}

func (a *agent) Evict(ctx context.Context, e ours.Eviction) error {
	var usage *statsapi.PodStats
	for _, stats := range must(a.Summary(ctx)).Pods {
		if stats.PodRef.UID == e.Pod.ID {
			usage = &stats
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	pod := a.pods[slices.IndexFunc(a.pods, func(pod *v1.Pod) bool { return pod.Name == e.Pod.Name })]
	a.evicted = append(a.evicted, pod)
	return a.kill(pod, true, new(int64(e.GracePeriod/time.Second)), func(status *v1.PodStatus) {
		*status = kube.EvictedStatus(pod, e, usage, time.Now())
	})
}

func podOf(pod *v1.Pod) ours.Pod {
	if kubetypes.IsStaticPod(pod) {
		return kube.EvictionPod(pod, ours.SourceStatic)
	}
	return kube.EvictionPod(pod, ours.SourceAPI)
}

type fixedSummary statsapi.Summary

func (s fixedSummary) Get(context.Context, bool) (*statsapi.Summary, error) {
	return (*statsapi.Summary)(&s), nil
}

// localVolumeNames is for the tests' own fixtures, whose volumes are all local.
func localVolumeNames(pod *v1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		names = append(names, volume.Name)
	}
	return names
}
