//go:build unix

package agent

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/podrig/podrig/contrib/internal/engine"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/hoststats"
	"github.com/podrig/podrig/pleg"
)

func (n node) diskUsage(ctx context.Context, pods []eviction.Pod) (map[string]eviction.Usage, error) {
	layers, err := n.engine.Layers(ctx)
	if err != nil {
		return nil, err
	}
	var folders folderMeter
	usage := make(map[string]eviction.Usage, len(pods))
	for _, pod := range pods {
		id := pleg.PodID(pod.ID)
		u := eviction.Usage{Local: folders.measure(ctx, n.dir.pod(id))}
		for _, layer := range layers[id] {
			u.Layers.Bytes += layer.Bytes
			u.Layers.Inodes += layer.Inodes
		}
		usage[pod.ID] = u
	}
	return usage, folders.err
}

// StorageUsage measures pods against their own limits, for package storagelimit.
func (n node) StorageUsage(ctx context.Context, pods []eviction.Pod) (map[string]eviction.Storage, error) {
	layers, err := n.engine.Layers(ctx)
	if err != nil {
		return nil, err
	}
	var folders folderMeter
	usage := make(map[string]eviction.Storage, len(pods))
	for _, pod := range pods {
		if p, ok := n.workers.Get(pleg.PodID(pod.ID)); ok {
			usage[pod.ID] = n.storageOf(ctx, p, layers[p.ID()], &folders)
		}
	}
	return usage, folders.err
}

func (n node) storageOf(ctx context.Context, p *pod, layers []engine.Layer, folders *folderMeter) eviction.Storage {
	s := eviction.Storage{Containers: map[string]int64{}, Volumes: map[string]int64{}}
	for _, layer := range layers {
		s.Containers[layer.Container] += layer.Bytes
		s.Total += layer.Bytes
	}
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		logs := folders.measure(ctx, filepath.Join(n.dir.logs(p.ID()), c.Name)).Bytes
		s.Containers[c.Name] += logs
		s.Total += logs
	}
	for _, volume := range p.Spec.Volumes {
		if volume.HostPath == nil {
			s.Volumes[volume.Name] = folders.measure(ctx, n.volumes.path(p.ID(), volume)).Bytes
			s.Total += s.Volumes[volume.Name]
		}
	}
	return s
}

// folderMeter measures folders, and collects the errors. One that is missing is empty.
type folderMeter struct{ err error }

func (m *folderMeter) measure(ctx context.Context, dir string) eviction.DiskUsage {
	usage, err := hoststats.FolderUsage(ctx, dir)
	if !errors.Is(err, fs.ErrNotExist) {
		m.err = errors.Join(m.err, err)
	}
	return usage
}
