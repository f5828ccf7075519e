package hoststats

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/podrig/podrig/eviction"
)

// inodeID needs the device, because each subvolume of a btrfs numbers its own inodes.
type inodeID struct{ device, number uint64 }

// inode is what one file takes, and where.
type inode struct {
	inodeID
	bytes      int64
	hardLinked bool
}

// FolderUsage measures a folder and all below it, such as a pod's logs and local
// volumes, for an [eviction.Evictor]. It counts the blocks in use and each inode
// once, follows no link, and stays on the folder's filesystem, which includes its
// btrfs subvolumes and an overlay's layers. What vanishes meanwhile is skipped. For
// what it cannot read, it returns the rest along with the first error.
func FolderUsage(ctx context.Context, dir string) (eviction.DiskUsage, error) {
	top, err := statInode(dir)
	if err != nil {
		return eviction.DiskUsage{}, fmt.Errorf("hoststats: %w", err)
	}
	var usage eviction.DiskUsage
	var unread error
	counted := map[inodeID]bool{}
	devices := map[uint64]bool{top.device: true} // those on the folder's filesystem
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var n inode
		if err == nil {
			n, err = statInode(path)
		}
		if err == nil && !devices[n.device] {
			// A link is on its folder's filesystem, wherever it leads.
			devices[n.device] = entry.Type() == fs.ModeSymlink || sameFilesystem(dir, path)
		}
		switch {
		case err != nil:
			if unread == nil && !errors.Is(err, fs.ErrNotExist) {
				unread = err
			}
		case !devices[n.device]:
			if entry.IsDir() {
				return fs.SkipDir
			}
		case !counted[n.inodeID]:
			usage.Bytes = plus(usage.Bytes, n.bytes)
			usage.Inodes++
			if n.hardLinked {
				counted[n.inodeID] = true
			}
		}
		return ctx.Err()
	})
	if err := errors.Join(err, unread); err != nil {
		return usage, fmt.Errorf("hoststats: measuring %s: %w", dir, err)
	}
	return usage, nil
}

func sameFilesystem(a, b string) bool {
	first, firstErr := statFS(a)
	second, secondErr := statFS(b)
	return firstErr == nil && secondErr == nil && first.device == second.device
}
