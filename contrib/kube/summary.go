package kube

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/quantity"
)

// SummaryConfig configures a [SummaryObserver].
type SummaryConfig struct {
	// Layout says which filesystems are one, since a Summary does not.
	Layout eviction.Layout
	// CacheAsUsed takes working sets as the kubelet does, with their active page cache.
	CacheAsUsed bool
}

// SummaryObserver reads a node and its pods from the statistics of the kubelet's
// /stats/summary. It is safe for concurrent use.
//
// It is a Node for package admission. Embedded in a type that has Pods and Evict, it also
// makes that an [eviction.Evictor] and a Node for package storagelimit.
//
// Page cache is free. A Summary does not report it, so what counts as used is the
// resident memory, and the volumes that are in memory. There is no memory.stall either,
// since a Summary does not say whose limit a stall is due to. Instead, the whole working
// set of a node counts as used while it stalls on memory for over a tenth of the time.
//
// Each call gets a Summary; raise the Manager's MinSamplePeriod if that is costly.
type SummaryObserver struct {
	get func(context.Context) (*stats.Summary, error)
	cfg SummaryConfig
}

// NewSummaryObserver returns an observer of the summaries that get returns. It calls get
// concurrently.
func NewSummaryObserver(get func(context.Context) (*stats.Summary, error), cfg SummaryConfig) (*SummaryObserver, error) {
	if get == nil {
		return nil, errors.New("kube: NewSummaryObserver needs a source of summaries")
	}
	switch cfg.Layout {
	case "":
		cfg.Layout = eviction.LayoutSingle
	case eviction.LayoutSingle, eviction.LayoutSeparate, eviction.LayoutSplit:
	default:
		return nil, fmt.Errorf("kube: SummaryConfig.Layout is %q: want single, separate or split", cfg.Layout)
	}
	return &SummaryObserver{get: get, cfg: cfg}, nil
}

// Observe reads the signals of resource. A kubelet serves statistics that are some
// seconds old, so the signals come with their MeasuredAt.
func (s *SummaryObserver) Observe(ctx context.Context, resource eviction.Resource) (eviction.Observation, error) {
	summary, err := s.summary(ctx)
	if err != nil {
		return eviction.Observation{}, err
	}
	o := eviction.Observation{Signals: map[eviction.Signal]eviction.Reading{}, Layout: s.cfg.Layout}
	for signal, r := range s.readings(summary) {
		if signal.Resource() != resource {
			continue
		}
		o.Signals[signal] = r.Reading
		if r.at.IsZero() {
			continue
		}
		if o.MeasuredAt == nil {
			o.MeasuredAt = map[eviction.Signal]time.Time{}
		}
		o.MeasuredAt[signal] = r.at.Time
	}
	return o, nil
}

type timedReading struct {
	eviction.Reading
	at metav1.Time
}

func (s *SummaryObserver) readings(summary *stats.Summary) map[eviction.Signal]timedReading {
	node := &summary.Node
	all := map[eviction.Signal]timedReading{}
	set := func(signal eviction.Signal, available, capacity int64, at metav1.Time) {
		all[signal] = timedReading{eviction.Reading{Available: available, Capacity: capacity}, at}
	}
	memory := func(signal eviction.Signal, m *stats.MemoryStats) {
		if m == nil || m.AvailableBytes == nil || m.WorkingSetBytes == nil {
			return
		}
		available, workingSet := amount(m.AvailableBytes), amount(m.WorkingSetBytes)
		var cache int64
		if thrashes := m.PSI != nil && m.PSI.Full.Avg10 > 10; !thrashes {
			cache = workingSet - s.usedMemory(m, node, summary.Pods...)
		}
		set(signal, quantity.Add(available, cache), quantity.Add(available, workingSet), m.Time)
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

// usedMemory is the part of a working set that is not cache. pods are those that it covers.
func (s *SummaryObserver) usedMemory(m *stats.MemoryStats, node *stats.NodeStats, pods ...stats.PodStats) int64 {
	if s.cfg.CacheAsUsed || m.RSSBytes == nil {
		return amount(m.WorkingSetBytes)
	}
	used := amount(m.RSSBytes)
	for _, pod := range pods {
		for _, volume := range pod.VolumeStats {
			// A volume that is neither a claim nor on the node's filesystem is a tmpfs.
			onNodeFS := node.Fs != nil && amount(volume.CapacityBytes) == amount(node.Fs.CapacityBytes)
			if volume.PVCRef == nil && !onNodeFS {
				used = quantity.Add(used, amount(volume.UsedBytes))
			}
		}
	}
	return min(used, amount(m.WorkingSetBytes))
}

// Usage returns all that the Summary has on each pod, whatever the resource. It finds a
// pod by its ID, which is its UID or "namespace/name", as [EvictionPod] makes it.
func (s *SummaryObserver) Usage(ctx context.Context, _ eviction.Resource, pods []eviction.Pod) (map[string]eviction.Usage, error) {
	summary, err := s.summary(ctx)
	if err != nil {
		return nil, err
	}
	usage := map[string]eviction.Usage{}
	for id, pod := range statsOf(summary, pods) {
		u := podUsage(pod)
		if pod.Memory != nil {
			u.Memory = s.usedMemory(pod.Memory, &summary.Node, *pod)
		}
		usage[id] = u
	}
	return usage, nil
}

// StorageUsage finds pods as Usage does. As in the kubelet, a container's writable layer
// counts against the container's limit only on a node with one filesystem.
func (s *SummaryObserver) StorageUsage(ctx context.Context, pods []eviction.Pod) (map[string]eviction.Storage, error) {
	summary, err := s.summary(ctx)
	if err != nil {
		return nil, err
	}
	usage := map[string]eviction.Storage{}
	for id, pod := range statsOf(summary, pods) {
		used := eviction.Storage{Total: diskUsage(pod.EphemeralStorage).Bytes, Containers: map[string]int64{}, Volumes: map[string]int64{}}
		for _, c := range pod.Containers {
			disk := diskUsage(c.Logs)
			if s.cfg.Layout == eviction.LayoutSingle {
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

func (s *SummaryObserver) summary(ctx context.Context) (*stats.Summary, error) {
	summary, err := s.get(ctx)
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
