package hoststats

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/podrig/podrig/eviction"
)

const (
	// openPath is O_PATH: it needs no permission on the file, and opens no device or pipe.
	openPath = 0x200000
	// atWorkingDir is AT_FDCWD.
	atWorkingDir = -100
	// maxOpenFolders bounds the descriptors of a walk. Below that depth, it closes a folder
	// as it goes down, and comes back by "..".
	maxOpenFolders = 64
)

// inodeID needs the device, because each subvolume of a btrfs numbers its own inodes.
type inodeID struct{ device, number uint64 }

func idOf(s *syscall.Stat_t) inodeID {
	return inodeID{uint64(s.Dev), s.Ino} //nolint:unconvert // 32 bits on some architectures
}

// walk measures a tree. It opens each file from its folder's descriptor, because a pod
// can nest folders more deeply than any path reaches.
type walk struct {
	usage      eviction.DiskUsage
	unread     error            // the first failure
	filesystem uint64           // of the top folder
	devices    map[uint64]bool  // those found to be on that filesystem
	linked     map[inodeID]bool // the files with several names that have been counted
	stack      []folder         // from the top to the present folder
}

type folder struct {
	fd      int // negative while it is closed
	id      inodeID
	pending []string // the folders in it that are yet to be walked
}

func measureFolder(ctx context.Context, dir string) (eviction.DiskUsage, error) {
	top, stat, err := openEntry(atWorkingDir, dir)
	if err != nil {
		return eviction.DiskUsage{}, err
	}
	w := walk{devices: map[uint64]bool{idOf(stat).device: true}, linked: map[inodeID]bool{}}
	var kind syscall.Statfs_t
	w.note(syscall.Fstatfs(top, &kind))
	w.filesystem = filesystemID(idOf(stat).device, &kind)
	w.enter(ctx, top, stat)

	for len(w.stack) > 0 {
		f := &w.stack[len(w.stack)-1]
		if len(f.pending) == 0 || f.fd < 0 || ctx.Err() != nil {
			w.leave()
			continue
		}
		name := f.pending[0]
		f.pending = f.pending[1:]
		if fd, stat, ok := w.open(f.fd, name); ok {
			w.enter(ctx, fd, stat)
		}
	}
	return w.usage, errors.Join(ctx.Err(), w.unread)
}

// enter counts a folder and its files, and makes it the present one. It takes over fd.
func (w *walk) enter(ctx context.Context, fd int, stat *syscall.Stat_t) {
	w.count(stat)
	var pending []string
	if isFolder(stat) {
		pending = w.countFiles(ctx, fd)
	}
	if len(pending) == 0 {
		closeEntry(fd)
		return
	}
	if len(w.stack) >= maxOpenFolders {
		parent := &w.stack[len(w.stack)-1]
		closeEntry(parent.fd)
		parent.fd = -1
	}
	w.stack = append(w.stack, folder{fd: fd, id: idOf(stat), pending: pending})
}

// leave goes back to the parent of the present folder.
func (w *walk) leave() {
	child := w.stack[len(w.stack)-1]
	w.stack = w.stack[:len(w.stack)-1]
	if child.fd < 0 {
		return
	}
	defer closeEntry(child.fd)
	if len(w.stack) < maxOpenFolders {
		return
	}
	parent := &w.stack[len(w.stack)-1]
	switch fd, stat, err := openEntry(child.fd, ".."); {
	case err != nil:
		w.note(err)
	case idOf(stat) != parent.id:
		closeEntry(fd)
		w.note(errors.New("a folder was moved meanwhile"))
	default:
		parent.fd = fd
	}
}

// countFiles counts what a folder holds, but for its folders, whose names it returns.
func (w *walk) countFiles(ctx context.Context, dir int) (folders []string) {
	fd, err := openAt(dir, ".", syscall.O_RDONLY|syscall.O_DIRECTORY)
	if err != nil {
		w.note(err)
		return nil
	}
	listing := os.NewFile(uintptr(fd), ".")
	defer listing.Close()
	for ctx.Err() == nil {
		names, err := listing.Readdirnames(1024)
		for _, name := range names {
			fd, stat, ok := w.open(dir, name)
			if !ok {
				continue
			}
			closeEntry(fd)
			if isFolder(stat) {
				folders = append(folders, name)
			} else {
				w.count(stat)
			}
		}
		if err != nil {
			w.note(err)
			break
		}
	}
	return folders
}

// open opens an entry of a folder, unless it has gone or is on another filesystem.
func (w *walk) open(dir int, name string) (fd int, stat *syscall.Stat_t, ok bool) {
	fd, stat, err := openEntry(dir, name)
	if err != nil {
		w.note(err)
		return 0, nil, false
	}
	device := idOf(stat).device
	var kind syscall.Statfs_t
	if !w.devices[device] && syscall.Fstatfs(fd, &kind) == nil {
		// A file of an overlay can have the device number of its layer.
		inLayer := uint32(kind.Type) == overlayMagic && !isFolder(stat)
		w.devices[device] = inLayer || filesystemID(device, &kind) == w.filesystem
	}
	if !w.devices[device] {
		closeEntry(fd)
	}
	return fd, stat, w.devices[device]
}

func (w *walk) count(stat *syscall.Stat_t) {
	if stat.Nlink > 1 && !isFolder(stat) {
		if w.linked[idOf(stat)] {
			return
		}
		w.linked[idOf(stat)] = true
	}
	w.usage.Bytes = plus(w.usage.Bytes, times(stat.Blocks, 512))
	w.usage.Inodes++
}

func (w *walk) note(err error) {
	if w.unread == nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, io.EOF) {
		w.unread = err
	}
}

func isFolder(s *syscall.Stat_t) bool { return s.Mode&syscall.S_IFMT == syscall.S_IFDIR }

// openEntry opens a name itself, even if it is a link.
func openEntry(dir int, name string) (int, *syscall.Stat_t, error) {
	fd, err := openAt(dir, name, openPath|syscall.O_NOFOLLOW)
	if err != nil {
		return 0, nil, err
	}
	var stat syscall.Stat_t
	if err := syscall.Fstat(fd, &stat); err != nil {
		closeEntry(fd)
		return 0, nil, &fs.PathError{Op: "stat", Path: name, Err: err}
	}
	return fd, &stat, nil
}

func openAt(dir int, name string, flags int) (int, error) {
	for {
		fd, err := syscall.Openat(dir, name, flags|syscall.O_CLOEXEC, 0)
		if err == nil {
			return fd, nil
		}
		if !errors.Is(err, syscall.EINTR) {
			return 0, &fs.PathError{Op: "open", Path: name, Err: err}
		}
	}
}

func closeEntry(fd int) { _ = syscall.Close(fd) } // nothing was written
