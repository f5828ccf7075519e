//go:build unix

package cri

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	v1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/internal/poddir"
	"github.com/podrig/podrig/pleg"
)

// Volumes supplies a pod's volumes other than emptyDir and hostPath, such as Secrets and claims.
type Volumes interface {
	// Prepare makes a volume ready, and says where it is. It is called before a pod's sandbox
	// starts, and again before each container that mounts the volume, so it must be idempotent.
	// After an error the pod waits, and it is called again.
	//
	// It may put files in dir, or mount something there. That folder goes with the pod, and is
	// in memory for a secret or projected volume.
	Prepare(ctx context.Context, pod *v1.Pod, volume *v1.Volume, dir string) (Volume, error)
	// Release undoes each Prepare for a pod whose containers are gone. It is also called
	// for pods that have no such volume, and again after an error or a restart.
	Release(ctx context.Context, pod pleg.PodID) error
}

// Volume is a volume that is ready to be mounted.
type Volume struct {
	// Path is where it is on the node.
	Path string
	// ReadOnly keeps containers from writing to it. A secret, configMap, downwardAPI or
	// projected volume is always read-only.
	ReadOnly bool
	// Owned says that its files may be given to the pod's fsGroup and relabelled for SELinux.
	// That is always so for the folder that Prepare was offered.
	Owned bool
}

// prepareVolumes makes ready, before a sandbox starts, each volume that a container mounts.
func (n *Node) prepareVolumes(ctx context.Context, pod *v1.Pod) error {
	done := map[string]bool{}
	for _, c := range allContainers(pod) {
		for _, mount := range c.VolumeMounts {
			if done[mount.Name] {
				continue
			}
			done[mount.Name] = true
			if _, err := n.prepareVolume(ctx, pod, mount.Name, true); err != nil {
				return fmt.Errorf("volume %s: %w", mount.Name, err)
			}
		}
	}
	return nil
}

// prepareVolume applies fsGroup to a writable volume only for a new sandbox. Later, the modes of
// its files are the pod's own business.
func (n *Node) prepareVolume(ctx context.Context, pod *v1.Pod, name string, newSandbox bool) (Volume, error) {
	index := slices.IndexFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return v.Name == name })
	if index < 0 {
		return Volume{}, errors.New("the pod has no such volume")
	}
	source, security := &pod.Spec.Volumes[index], podSecurity(pod)
	if source.HostPath != nil {
		return Volume{Path: source.HostPath.Path}, poddir.HostPath(source.HostPath)
	}
	var dir string
	var err error
	if source.Secret != nil || source.Projected != nil || valueOf(source.EmptyDir).Medium == v1.StorageMediumMemory {
		dir, err = n.folder(pod).MemoryDir(name, security.FSGroup, n.memoryDirSize(pod, source))
	} else {
		dir, err = n.folder(pod).EmptyDir(name, security.FSGroup)
	}
	if err != nil || source.EmptyDir != nil {
		return Volume{Path: dir, Owned: true}, err
	}

	if n.cfg.Volumes == nil {
		return Volume{}, errors.New("NodeConfig.Volumes is nil")
	}
	volume, err := n.cfg.Volumes.Prepare(ctx, pod, source, dir)
	if err != nil {
		return Volume{}, err
	}
	generated := source.Secret != nil || source.ConfigMap != nil || source.DownwardAPI != nil || source.Projected != nil
	volume.Owned = volume.Owned || volume.Path == dir
	if volume.Owned && security.FSGroup != nil && (generated || newSandbox && !volume.ReadOnly) {
		err = poddir.GiveToGroup(ctx, volume.Path, security, generated)
	}
	volume.ReadOnly = volume.ReadOnly || generated
	return volume, err
}

// memoryDirSize is the least of the volume's limit, the pod's and the node's memory.
func (n *Node) memoryDirSize(pod *v1.Pod, volume *v1.Volume) int64 {
	size := n.memory
	if limit := valueOf(volume.EmptyDir).SizeLimit; limit != nil && limit.Sign() > 0 {
		size = min(size, limit.Value())
	}
	if limit := podMemoryLimit(pod); limit > 0 {
		size = min(size, limit)
	}
	return size
}

var propagations = map[v1.MountPropagationMode]runtimeapi.MountPropagation{
	v1.MountPropagationHostToContainer: runtimeapi.MountPropagation_PROPAGATION_HOST_TO_CONTAINER,
	v1.MountPropagationBidirectional:   runtimeapi.MountPropagation_PROPAGATION_BIDIRECTIONAL,
}

func (n *Node) volumeMounts(ctx context.Context, pod *v1.Pod, c *v1.Container) (mounts []*runtimeapi.Mount, err error) {
	for i, mount := range c.VolumeMounts {
		volume, err := n.prepareVolume(ctx, pod, mount.Name, false)
		if err == nil && mount.SubPath != "" {
			volume.Path, err = n.folder(pod).SubPath(volume.Path, mount.SubPath, c.Name, i)
		}
		if err != nil {
			return nil, fmt.Errorf("volume %s: %w", mount.Name, err)
		}
		recursive := valueOf(mount.RecursiveReadOnly)
		mounts = append(mounts, &runtimeapi.Mount{
			HostPath:          volume.Path,
			ContainerPath:     path.Join("/", mount.MountPath),
			Readonly:          mount.ReadOnly || volume.ReadOnly,
			RecursiveReadOnly: mount.ReadOnly && n.features.recursiveReadOnly && recursive != "" && recursive != v1.RecursiveReadOnlyDisabled,
			SelinuxRelabel:    volume.Owned,
			Propagation:       propagations[valueOf(mount.MountPropagation)],
		})
	}
	return mounts, nil
}
