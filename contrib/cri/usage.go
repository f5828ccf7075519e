//go:build unix

package cri

import (
	"context"
	"errors"
	"io/fs"
	"runtime"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/eviction/hoststats"
	"github.com/podrig/podrig/pleg"
)

// observe tells an observer of the node where the pods' files and the images are.
func (n *Node) observe(ctx context.Context) (err error) {
	reply, err := n.images.ImageFsInfo(ctx, &runtimeapi.ImageFsInfoRequest{})
	if err != nil {
		return failure(ctx, "asking for the image filesystem", err)
	}
	images, layers := firstMountpoint(reply.GetImageFilesystems()), firstMountpoint(reply.GetContainerFilesystems())
	cfg := hoststats.Config{
		NodeFS: n.state.Path(), ImageFS: images, LayersOnNodeFS: layers != "" && layers != images, CacheAsUsed: n.cfg.CacheAsUsed,
	}
	if n.host, err = hoststats.New(cfg); err != nil {
		return err
	}
	disk, _ := n.host.Observe(ctx, eviction.EphemeralStorage) // eviction reports what fails here
	n.disk = disk.Signals[eviction.NodeFSAvailable].Capacity
	n.memory, err = n.host.MemoryCapacity()
	return err
}

// firstMountpoint is that of the runtime's default storage, which it lists first.
func firstMountpoint(filesystems []*runtimeapi.FilesystemUsage) string {
	if len(filesystems) == 0 {
		return ""
	}
	return filesystems[0].GetFsId().GetMountpoint()
}

// Allocatable implements [podrun.Host]: the node's CPUs and memory, and the size of the state
// folder's filesystem.
func (n *Node) Allocatable() eviction.Resources {
	return eviction.Resources{eviction.CPU: int64(runtime.NumCPU()) * 1000, eviction.Memory: n.memory, eviction.EphemeralStorage: n.disk}
}

// Node implements [podrun.Host]. The result is also an [eviction.Watcher] and an [admission.StorageMeter].
func (n *Node) Node() admission.Node { return machine{n} }

// machine is a type of its own, because eviction and pleg each have a Watch.
type machine struct{ *Node }

var _ admission.StorageMeter = machine{}

func (n machine) Observe(ctx context.Context, resource eviction.Resource) (eviction.Observation, error) {
	return n.host.Observe(ctx, resource)
}

func (n machine) Watch(ctx context.Context, resource eviction.Resource, wake func()) error {
	return n.host.Watch(ctx, resource, wake)
}

// Usage measures pods, for the choice of one to evict. A pod that has not started uses nothing.
// Memory and processes come from the pods' cgroups, because CRI-O walks every writable layer to
// give any statistics.
func (n machine) Usage(ctx context.Context, resource eviction.Resource, pods []eviction.Pod) (map[string]eviction.Usage, error) {
	if resource == eviction.EphemeralStorage {
		return n.diskUsage(ctx, pods)
	}
	usage := make(map[string]eviction.Usage, len(pods))
	var errs []error
	for _, pod := range pods {
		u, err := n.host.Usage(ctx, n.podCgroup(pleg.PodID(pod.ID)), resource)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
			continue
		}
		usage[pod.ID] = u
	}
	return usage, errors.Join(errs...)
}

// diskUsage counts exited containers too, since evicting the pod frees what they hold.
func (n *Node) diskUsage(ctx context.Context, pods []eviction.Pod) (map[string]eviction.Usage, error) {
	layers, err := n.layers(ctx)
	if err != nil {
		return nil, err
	}
	usage := make(map[string]eviction.Usage, len(pods))
	for _, pod := range pods {
		local, _, failed := n.state.Pod(pleg.PodID(pod.ID)).Measure(ctx)
		err = errors.Join(err, failed)
		u := eviction.Usage{Local: local}
		for _, layer := range layers[pod.ID] {
			u.Layers.Bytes += layer.Bytes
			u.Layers.Inodes += layer.Inodes
		}
		usage[pod.ID] = u
	}
	return usage, err
}

// StorageUsage measures pods against their own limits. As on a kubelet, it counts their volumes,
// and the layers and logs of only those containers that run.
func (n machine) StorageUsage(ctx context.Context, pods []eviction.Pod) (map[string]eviction.Storage, error) {
	layers, err := n.layers(ctx)
	if err != nil {
		return nil, err
	}
	running, err := n.runningContainers(ctx)
	if err != nil {
		return nil, err
	}
	runningByPod := map[string][]*runtimeapi.Container{}
	for _, c := range running {
		pod := c.GetLabels()[PodUIDLabel]
		runningByPod[pod] = append(runningByPod[pod], c)
	}

	usage := make(map[string]eviction.Storage, len(pods))
	for _, pod := range pods {
		_, storage, failed := n.state.Pod(pleg.PodID(pod.ID)).Measure(ctx)
		err = errors.Join(err, failed)
		logs := storage.Containers
		storage.Containers = map[string]int64{}
		for _, size := range logs {
			storage.Total -= size
		}
		for _, c := range runningByPod[pod.ID] {
			name := c.GetMetadata().GetName()
			storage.Containers[name] = layers[pod.ID][c.GetId()].Bytes + logs[name]
			storage.Total += storage.Containers[name]
		}
		usage[pod.ID] = storage
	}
	return usage, err
}

// layers returns the size of each writable layer, by the IDs of its pod and its container.
func (n *Node) layers(ctx context.Context) (map[string]map[string]eviction.DiskUsage, error) {
	filter := &runtimeapi.ContainerStatsFilter{LabelSelector: n.reader.cfg.Labels}
	reply, err := n.client.ListContainerStats(ctx, &runtimeapi.ListContainerStatsRequest{Filter: filter})
	if err != nil {
		return nil, failure(ctx, "listing containers' statistics", err)
	}
	layers := map[string]map[string]eviction.DiskUsage{}
	for _, stats := range reply.GetStats() {
		pod, layer := stats.GetAttributes().GetLabels()[PodUIDLabel], stats.GetWritableLayer()
		if layers[pod] == nil {
			layers[pod] = map[string]eviction.DiskUsage{}
		}
		layers[pod][stats.GetAttributes().GetId()] = eviction.DiskUsage{
			Bytes: int64(layer.GetUsedBytes().GetValue()), Inodes: int64(layer.GetInodesUsed().GetValue()),
		}
	}
	return layers, nil
}

func (n *Node) runningContainers(ctx context.Context) ([]*runtimeapi.Container, error) {
	return n.reader.containers(ctx, &runtimeapi.ContainerFilter{
		LabelSelector: n.reader.cfg.Labels,
		State:         &runtimeapi.ContainerStateValue{State: runtimeapi.ContainerState_CONTAINER_RUNNING},
	})
}
