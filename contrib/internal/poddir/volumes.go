//go:build unix

package poddir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/internal/remove"
)

// EmptyDir makes a volume's folder, and returns its path. Anybody may write to it, since the
// image's user may be anyone. With a group, what is made in it belongs to that group. A folder
// that exists is left as the pod has set it up.
func (p Pod) EmptyDir(name string, group *int64) (string, error) {
	path := p.Path("volumes", name)
	if exists(path) {
		return path, nil
	}
	// It appears under its name only when it is complete. No volume's name has a dot.
	draft := path + ".new"
	if err := os.MkdirAll(draft, 0o700); err != nil {
		return "", err
	}
	mode := fs.ModePerm
	if group != nil {
		mode |= fs.ModeSetgid
		if err := os.Chown(draft, -1, int(*group)); err != nil {
			return "", err
		}
	}
	if err := os.Chmod(draft, mode); err != nil {
		return "", err
	}
	return path, os.Rename(draft, path)
}

// MemoryDir is EmptyDir in memory, of at most that many bytes.
func (p Pod) MemoryDir(name string, group *int64, size int64) (string, error) {
	path, err := p.EmptyDir(name, nil)
	if err != nil || isOwnTmpfs(path) {
		return path, err
	}
	options := fmt.Sprintf("size=%d,mode=777", size)
	if group != nil {
		options = fmt.Sprintf("size=%d,mode=2777,gid=%d", size, *group)
	}
	return path, mountTmpfs(path, options)
}

// SubPath mounts a part of a volume in the pod's folder, and returns where. It makes a folder
// if the part is missing. The runtime must not be given the part's own path: a container
// could put a link to any file of the node there.
func (p Pod) SubPath(volume, subPath, container string, index int) (string, error) {
	root, err := os.OpenRoot(volume)
	if err != nil {
		return "", err
	}
	defer root.Close()
	if err := makeFolders(root, filepath.Clean(subPath)); err != nil {
		return "", err
	}
	target := p.Path("subpaths", container, strconv.Itoa(index))
	if err := removeMount(target); err != nil { // the last instance's
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return "", err
	}
	return target, bind(root, subPath, target)
}

// makeFolders makes what is missing of a path, with the mode of the folder above it.
func makeFolders(root *os.Root, path string) error {
	if _, err := root.Lstat(path); path == "." || !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeFolders(root, filepath.Dir(path)); err != nil {
		return err
	}
	parent, err := root.Stat(filepath.Dir(path))
	if err != nil {
		return err
	}
	if err := root.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return root.Chmod(path, parent.Mode())
}

// RemoveSubPaths undoes each SubPath.
func (p Pod) RemoveSubPaths() error {
	subPaths, err := fs.Glob(os.DirFS(p.dir), "subpaths/*/*")
	for _, name := range subPaths {
		err = errors.Join(err, removeMount(p.Path(name)))
	}
	return err
}

// RemoveMemoryDirs undoes each MemoryDir.
func (p Pod) RemoveMemoryDirs() error {
	volumes, err := readDir(p.Path("volumes"))
	for _, volume := range volumes {
		if path := p.Path("volumes", volume.Name()); isOwnTmpfs(path) {
			err = errors.Join(err, removeMount(path))
		}
	}
	return err
}

// RemoveVolumes removes the folders of the pod's volumes, and the mounts that this package made.
func (p Pod) RemoveVolumes() error {
	return errors.Join(p.RemoveSubPaths(), p.RemoveMemoryDirs(), remove.All(p.Path("volumes")))
}

func removeMount(path string) error {
	err := remove.All(path)
	for errors.Is(err, syscall.EBUSY) {
		if err := unmount(path); err != nil {
			return err
		}
		err = remove.All(path)
	}
	return err
}

// GiveToGroup applies a pod's fsGroup to all that is in a volume. It follows no link.
func GiveToGroup(ctx context.Context, volume string, security *v1.PodSecurityContext, readOnly bool) error {
	root, err := os.OpenRoot(volume)
	if err != nil {
		return err
	}
	defer root.Close()
	group := int(*security.FSGroup)
	wanted := func(info fs.FileInfo) fs.FileMode {
		mode := info.Mode() | 0o440
		if !readOnly {
			mode |= 0o220
		}
		if info.IsDir() {
			mode |= 0o110 | fs.ModeSetgid
		}
		return mode
	}
	give := func(name string, info fs.FileInfo) error {
		if err := root.Lchown(name, -1, group); err != nil || info.Mode().Type() == fs.ModeSymlink {
			return err
		}
		return root.Chmod(name, wanted(info))
	}

	top, err := root.Stat(".")
	if err != nil {
		return err
	}
	stat, _ := top.Sys().(*syscall.Stat_t)
	policy := security.FSGroupChangePolicy
	if policy != nil && *policy == v1.FSGroupChangeOnRootMismatch && int(stat.Gid) == group && top.Mode() == wanted(top) {
		return nil
	}
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || ctx.Err() != nil || name == "." {
			return errors.Join(err, ctx.Err())
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return give(name, info)
	})
	if err != nil {
		return err
	}
	return give(".", top) // last, since it tells OnRootMismatch that all is done
}

// HostPath checks a hostPath volume against its type, and makes it if the type says so.
func HostPath(host *v1.HostPathVolumeSource) error {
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
