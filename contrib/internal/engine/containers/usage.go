package containers

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/contrib/internal/engine"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
)

// Usage implements engine.Engine. It reads the pods' cgroups, because
// CRI-O walks every writable layer to answer ListContainerStats.
func (e *Engine) Usage(ctx context.Context, resource eviction.Resource, pods []eviction.Pod) (map[string]eviction.Usage, error) {
	usage := make(map[string]eviction.Usage, len(pods))
	var errs []error
	for _, pod := range pods {
		u, err := e.host.Usage(ctx, e.podCgroup(pleg.PodID(pod.ID)), resource)
		// A pod with no cgroup has not started.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
			continue
		}
		usage[pod.ID] = u
	}
	return usage, errors.Join(errs...)
}

// Layers implements engine.Engine.
func (e *Engine) Layers(ctx context.Context) (map[pleg.PodID][]engine.Layer, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := e.client.ListContainerStats(ctx, &runtimeapi.ListContainerStatsRequest{
		Filter: &runtimeapi.ContainerStatsFilter{LabelSelector: map[string]string{OwnerLabel: e.owner}},
	})
	if err != nil {
		return nil, fmt.Errorf("listing container statistics: %w", err)
	}
	layers := map[pleg.PodID][]engine.Layer{}
	for _, stats := range reply.GetStats() {
		id := pleg.PodID(stats.GetAttributes().GetLabels()[cri.PodUIDLabel])
		layer := engine.Layer{Container: stats.GetAttributes().GetMetadata().GetName()}
		layer.Bytes = int64(stats.GetWritableLayer().GetUsedBytes().GetValue())
		layer.Inodes = int64(stats.GetWritableLayer().GetInodesUsed().GetValue())
		layers[id] = append(layers[id], layer)
	}
	return layers, nil
}

// ImageFS implements engine.Engine.
func (e *Engine) ImageFS() engine.ImageFS { return e.imageFS }

func findImageFS(ctx context.Context, client runtimeapi.ImageServiceClient) (engine.ImageFS, error) {
	reply, err := client.ImageFsInfo(ctx, &runtimeapi.ImageFsInfoRequest{})
	if err != nil {
		return engine.ImageFS{}, err
	}
	images := firstMountpoint(reply.GetImageFilesystems())
	layers := firstMountpoint(reply.GetContainerFilesystems())
	return engine.ImageFS{Path: images, LayersElsewhere: layers != "" && layers != images}, nil
}

// firstMountpoint is that of the runtime's default storage, which it lists first.
func firstMountpoint(filesystems []*runtimeapi.FilesystemUsage) string {
	if len(filesystems) == 0 {
		return ""
	}
	return filesystems[0].GetFsId().GetMountpoint()
}
