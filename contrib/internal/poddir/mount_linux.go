package poddir

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

func mountTmpfs(path, options string) error {
	return mountError("mount", path, unix.Mount("tmpfs", path, "tmpfs", 0, options))
}

// isOwnTmpfs reports whether a tmpfs is mounted at path. Each has a device number of its own.
func isOwnTmpfs(path string) bool {
	var filesystem unix.Statfs_t
	var self, parent unix.Stat_t
	return unix.Statfs(path, &filesystem) == nil && filesystem.Type == unix.TMPFS_MAGIC &&
		unix.Lstat(path, &self) == nil && unix.Lstat(filepath.Dir(path), &parent) == nil && self.Dev != parent.Dev
}

// bind mounts a file or folder of root at target. It goes through a descriptor, so that nothing
// can be swapped in after the check that the name stays inside root.
func bind(root *os.Root, name, target string) error {
	dir, err := root.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	// O_PATH opens a socket or a pipe too. os.Root would not follow a link with it.
	fd, err := unix.Openat2(int(dir.Fd()), name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH})
	if err != nil {
		return mountError("openat2", name, err)
	}
	defer unix.Close(fd)
	source := fmt.Sprintf("/proc/self/fd/%d", fd)
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = os.Mkdir(target, 0o700)
	} else {
		err = os.WriteFile(target, nil, 0o600)
	}
	if err != nil {
		return err
	}
	return mountError("mount", target, unix.Mount(source, target, "", unix.MS_BIND, ""))
}

func unmount(path string) error {
	return mountError("unmount", path, unix.Unmount(path, unix.UMOUNT_NOFOLLOW))
}

func mountError(operation, path string, err error) error {
	if err == nil {
		return nil
	}
	return &os.PathError{Op: operation, Path: path, Err: err}
}
