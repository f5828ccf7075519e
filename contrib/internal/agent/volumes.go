//go:build unix

package agent

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/engine"
	"github.com/podrig/podrig/contrib/internal/manifest"
	"github.com/podrig/podrig/internal/remove"
	"github.com/podrig/podrig/opexec"
	"github.com/podrig/podrig/pleg"
)

// volumes prepares and removes pods' volumes. They are keyed per pod, so pods
// that share a host path do not wait for each other.
type volumes struct {
	dir *StateDir
	ops *opexec.Executor
}

func (v volumes) path(id pleg.PodID, volume v1.Volume) string {
	if volume.HostPath != nil {
		return volume.HostPath.Path
	}
	return filepath.Join(v.dir.volumes(id), volume.Name)
}

func (v volumes) each(ctx context.Context, pod manifest.Pod, name string, do func(string, v1.Volume) error) error {
	var group errgroup.Group
	for _, volume := range pod.Spec.Volumes {
		path := v.path(pod.ID(), volume)
		group.Go(func() error {
			err := v.ops.Do(ctx, opexec.Operation{
				Key:  opexec.Key{Volume: path, Pod: string(pod.ID())},
				Name: name,
				Func: func(context.Context) error { return do(path, volume) },
			})
			if err != nil {
				return fmt.Errorf("volume %s: %w", volume.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (v volumes) prepare(ctx context.Context, pod manifest.Pod) error {
	return v.each(ctx, pod, "prepare", func(path string, volume v1.Volume) error {
		if volume.HostPath != nil {
			return prepareHostPath(volume.HostPath)
		}
		if err := os.MkdirAll(path, 0o700); err != nil {
			return err
		}
		return os.Chmod(path, 0o777) // the image's user may be anyone
	})
}

func (v volumes) remove(ctx context.Context, pod manifest.Pod) error {
	return v.each(ctx, pod, "remove", func(path string, volume v1.Volume) error {
		if volume.HostPath != nil {
			return nil
		}
		return remove.All(path)
	})
}

func (v volumes) mounts(pod manifest.Pod, c v1.Container) (mounts []engine.Mount) {
	for _, mount := range c.VolumeMounts {
		for _, volume := range pod.Spec.Volumes {
			if volume.Name == mount.Name {
				mounts = append(mounts, engine.Mount{
					Name: mount.Name, HostPath: v.path(pod.ID(), volume),
					ContainerPath: mount.MountPath, ReadOnly: mount.ReadOnly,
				})
			}
		}
	}
	return mounts
}

func prepareHostPath(host *v1.HostPathVolumeSource) error {
	if host.Type == nil || *host.Type == v1.HostPathUnset {
		return nil
	}
	var want fs.FileMode // a regular file
	switch *host.Type {
	case v1.HostPathDirectoryOrCreate:
		return os.MkdirAll(host.Path, 0o755)
	case v1.HostPathFileOrCreate:
		// Exclusive, so that it never opens, and blocks on, an existing pipe.
		f, err := os.OpenFile(host.Path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644)
		if err == nil {
			return f.Close()
		}
		if !os.IsExist(err) {
			return err
		}
	case v1.HostPathDirectory:
		want = fs.ModeDir
	case v1.HostPathSocket:
		want = fs.ModeSocket
	case v1.HostPathBlockDev:
		want = fs.ModeDevice
	case v1.HostPathCharDev:
		want = fs.ModeDevice | fs.ModeCharDevice
	}
	info, err := os.Stat(host.Path)
	if err == nil && info.Mode().Type() != want {
		return fmt.Errorf("%s is not of type %s", host.Path, *host.Type)
	}
	return err
}
