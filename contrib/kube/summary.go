package kube

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/benbjohnson/clock"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/storagelimit"
	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/internal/quantity"
)

// SummarySource is an agent that has the statistics of the kubelet's /stats/summary.
// Pods and Evict are those of an [eviction.Evictor].
type SummarySource interface {
	Summary(ctx context.Context) (*stats.Summary, error)
	Pods(ctx context.Context) ([]eviction.Pod, error)
	Evict(ctx context.Context, e eviction.Eviction) error
}

// SummaryConfig configures a [SummaryNode].
type SummaryConfig struct {
	// Layout says which filesystems are one, since a Summary does not.
	Layout eviction.Layout
	// Clock has to agree with the times in the Summary.
	Clock clock.Clock
}

// SummaryNode is an eviction.Observer, an eviction.Evictor and a storagelimit.Node that
// reads a Summary. It is safe for concurrent use.
//
// A kubelet serves statistics that are some seconds old. So after an eviction, a signal is
// left out until it has been measured again, or one shortage would cost several pods.
//
// Each call gets a Summary; raise the Manager's MinSamplePeriod if that is costly. There
// is no memory.stall, since a Summary does not say whose limit a stall is due to.
type SummaryNode struct {
	source SummarySource
	cfg    SummaryConfig

	mu        sync.Mutex // guards evictedAt
	evictedAt time.Time  // when the last victim had gone
}

var (
	_ eviction.Observer = (*SummaryNode)(nil)
	_ eviction.Evictor  = (*SummaryNode)(nil)
	_ storagelimit.Node = (*SummaryNode)(nil)
)

// NewSummaryNode returns a SummaryNode. Give it to eviction.New as both the Observer
// and the Evictor.
func NewSummaryNode(source SummarySource, cfg SummaryConfig) (*SummaryNode, error) {
	if source == nil {
		return nil, errors.New("kube: NewSummaryNode needs a SummarySource")
	}
	switch cfg.Layout {
	case "":
		cfg.Layout = eviction.LayoutSingle
	case eviction.LayoutSingle, eviction.LayoutSeparate, eviction.LayoutSplit:
	default:
		return nil, fmt.Errorf("kube: SummaryConfig.Layout is %q: want single, separate or split", cfg.Layout)
	}
	cfg.Clock = conf.Clock(cfg.Clock)
	return &SummaryNode{source: source, cfg: cfg}, nil
}

// Pods is the source's.
func (n *SummaryNode) Pods(ctx context.Context) ([]eviction.Pod, error) { return n.source.Pods(ctx) }

// Evict is the source's.
func (n *SummaryNode) Evict(ctx context.Context, e eviction.Eviction) error {
	if err := n.source.Evict(ctx, e); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.evictedAt = n.cfg.Clock.Now()
	return nil
}

// Observe reads the signals of resource as the kubelet does on Linux.
func (n *SummaryNode) Observe(ctx context.Context, resource eviction.Resource) (eviction.Observation, error) {
	summary, err := n.summary(ctx)
	if err != nil {
		return eviction.Observation{}, err
	}
	n.mu.Lock()
	evictedAt := n.evictedAt
	n.mu.Unlock()
	if evictedAt.After(n.cfg.Clock.Now()) { // the clock was set back
		evictedAt = time.Time{}
	}

	o := eviction.Observation{Signals: map[eviction.Signal]eviction.Reading{}, Layout: n.cfg.Layout}
	for signal, r := range readings(&summary.Node) {
		outdated := !r.at.IsZero() && r.at.Time.Before(evictedAt)
		if signal.Resource() == resource && !outdated {
			o.Signals[signal] = r.Reading
		}
	}
	return o, nil
}

type timedReading struct {
	eviction.Reading
	at metav1.Time
}

func readings(node *stats.NodeStats) map[eviction.Signal]timedReading {
	all := map[eviction.Signal]timedReading{}
	set := func(signal eviction.Signal, available, capacity int64, at metav1.Time) {
		all[signal] = timedReading{eviction.Reading{Available: available, Capacity: capacity}, at}
	}
	memory := func(signal eviction.Signal, m *stats.MemoryStats) {
		if m != nil && m.AvailableBytes != nil && m.WorkingSetBytes != nil {
			set(signal, amount(m.AvailableBytes), quantity.Add(amount(m.AvailableBytes), amount(m.WorkingSetBytes)), m.Time)
		}
	}
	filesystem := func(bytes, inodes eviction.Signal, fs *stats.FsStats) {
		if fs != nil && fs.AvailableBytes != nil && fs.CapacityBytes != nil {
			set(bytes, amount(fs.AvailableBytes), amount(fs.CapacityBytes), fs.Time)
		}
		// A filesystem with no fixed number of inodes, such as btrfs, reports none at all.
		if fs != nil && fs.InodesFree != nil && amount(fs.Inodes) > 0 {
			set(inodes, amount(fs.InodesFree), amount(fs.Inodes), fs.Time)
		}
	}

	memory(eviction.MemoryAvailable, node.Memory)
	for _, c := range node.SystemContainers {
		if c.Name == stats.SystemContainerPods {
			memory(eviction.AllocatableMemoryAvailable, c.Memory)
		}
	}
	filesystem(eviction.NodeFSAvailable, eviction.NodeFSInodesFree, node.Fs)
	if runtime := node.Runtime; runtime != nil {
		filesystem(eviction.ImageFSAvailable, eviction.ImageFSInodesFree, runtime.ImageFs)
		filesystem(eviction.ContainerFSAvailable, eviction.ContainerFSInodesFree, runtime.ContainerFs)
	}
	if r := node.Rlimit; r != nil && r.MaxPID != nil && r.NumOfRunningProcesses != nil {
		set(eviction.PIDAvailable, *r.MaxPID-*r.NumOfRunningProcesses, *r.MaxPID, r.Time)
	}
	return all
}

// Usage returns all that the Summary has on each pod, whatever the resource. It finds a
// pod by its ID, which is its UID or "namespace/name", as [EvictionPod] makes it.
func (n *SummaryNode) Usage(ctx context.Context, _ eviction.Resource, pods []eviction.Pod) (map[string]eviction.Usage, error) {
	summary, err := n.summary(ctx)
	if err != nil {
		return nil, err
	}
	usage := map[string]eviction.Usage{}
	for id, pod := range statsOf(summary, pods) {
		usage[id] = podUsage(pod)
	}
	return usage, nil
}

// StorageUsage finds pods as Usage does. As in the kubelet, a container's writable layer
// counts against the container's limit only on a node with one filesystem.
func (n *SummaryNode) StorageUsage(ctx context.Context, pods []eviction.Pod) (map[string]eviction.Storage, error) {
	summary, err := n.summary(ctx)
	if err != nil {
		return nil, err
	}
	usage := map[string]eviction.Storage{}
	for id, pod := range statsOf(summary, pods) {
		used := eviction.Storage{Total: diskUsage(pod.EphemeralStorage).Bytes, Containers: map[string]int64{}, Volumes: map[string]int64{}}
		for _, c := range pod.Containers {
			disk := diskUsage(c.Logs)
			if n.cfg.Layout == eviction.LayoutSingle {
				disk = addDisk(disk, diskUsage(c.Rootfs))
			}
			used.Containers[c.Name] = disk.Bytes
		}
		for _, volume := range pod.VolumeStats {
			used.Volumes[volume.Name] = amount(volume.UsedBytes)
		}
		usage[id] = used
	}
	return usage, nil
}

func (n *SummaryNode) summary(ctx context.Context) (*stats.Summary, error) {
	summary, err := n.source.Summary(ctx)
	if err != nil {
		return nil, fmt.Errorf("kube: get the stats summary: %w", err)
	}
	if summary == nil {
		return nil, errors.New("kube: get the stats summary: the source returned none")
	}
	return summary, nil
}

// statsOf returns the statistics of those of pods that have any, by pod ID.
func statsOf(summary *stats.Summary, pods []eviction.Pod) map[string]*stats.PodStats {
	known := map[string]*stats.PodStats{}
	for i := range summary.Pods {
		ref := summary.Pods[i].PodRef
		known[ref.UID] = &summary.Pods[i]
		known[eviction.Pod{Namespace: ref.Namespace, Name: ref.Name}.String()] = &summary.Pods[i]
	}
	found := map[string]*stats.PodStats{}
	for _, pod := range pods {
		if s := known[pod.ID]; s != nil {
			found[pod.ID] = s
		}
	}
	return found
}

func podUsage(pod *stats.PodStats) (u eviction.Usage) {
	if pod.Memory != nil {
		u.Memory = amount(pod.Memory.WorkingSetBytes)
	}
	if pod.ProcessStats != nil {
		u.Processes = amount(pod.ProcessStats.ProcessCount)
	}
	var logs eviction.DiskUsage
	for _, c := range pod.Containers {
		u.Layers = addDisk(u.Layers, diskUsage(c.Rootfs))
		logs = addDisk(logs, diskUsage(c.Logs))
	}
	// A Summary does not say which volumes are local, but its total for the pod has only those.
	total := diskUsage(pod.EphemeralStorage)
	u.Local = eviction.DiskUsage{Bytes: max(total.Bytes-u.Layers.Bytes, logs.Bytes), Inodes: max(total.Inodes-u.Layers.Inodes, 0)}
	return u
}

func diskUsage(fs *stats.FsStats) eviction.DiskUsage {
	if fs == nil {
		return eviction.DiskUsage{}
	}
	return eviction.DiskUsage{Bytes: amount(fs.UsedBytes), Inodes: amount(fs.InodesUsed)}
}

func addDisk(a, b eviction.DiskUsage) eviction.DiskUsage {
	return eviction.DiskUsage{Bytes: quantity.Add(a.Bytes, b.Bytes), Inodes: quantity.Add(a.Inodes, b.Inodes)}
}

// amount is zero for a missing number, and saturates.
func amount(n *uint64) int64 {
	if n == nil {
		return 0
	}
	return int64(min(*n, math.MaxInt64))
}
