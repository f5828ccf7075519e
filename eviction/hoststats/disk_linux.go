package hoststats

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"syscall"

	"github.com/podrig/podrig/eviction"
)

const (
	overlayMagic = 0x794c7630
	btrfsMagic   = 0x9123683e
	// btrfsDevice marks a number that stands for a btrfs. No real device has this bit.
	btrfsDevice = 1 << 63
)

func statFS(path string) (filesystem, error) {
	info, err := os.Stat(path)
	if err != nil {
		return filesystem{}, err
	}
	var s syscall.Statfs_t
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		err = syscall.Statfs(path, &s)
	}
	if err != nil {
		return filesystem{}, &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	if uint32(s.Type) == overlayMagic && !info.IsDir() {
		// A file can have the device number of its layer. Only folders have the overlay's.
		return statFS(filepath.Dir(path))
	}
	device := uint64(info.Sys().(*syscall.Stat_t).Dev) //nolint:unconvert // 32 bits on some architectures
	count := func(n uint64) int64 { return int64(min(n, math.MaxInt64)) }
	block := int64(s.Frsize) //nolint:unconvert // 32 bits on some architectures
	return filesystem{
		device: filesystemID(device, &s),
		bytes:  eviction.Reading{Available: times(count(s.Bavail), block), Capacity: times(count(s.Blocks), block)},
		inodes: eviction.Reading{Available: count(s.Ffree), Capacity: count(s.Files)},
	}, nil
}

// filesystemID is the same for all devices that share their space.
func filesystemID(device uint64, s *syscall.Statfs_t) uint64 {
	if uint32(s.Type) != btrfsMagic {
		return device
	}
	// Each subvolume has a device number of its own. The first word of the ID comes
	// from the filesystem's UUID, and only the second has the subvolume mixed in.
	return btrfsDevice | uint64(uint32(s.Fsid.X__val[0]))
}
