package hoststats

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"syscall"

	"github.com/podrig/podrig/eviction"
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
	count := func(n uint64) int64 { return int64(min(n, math.MaxInt64)) }
	block := int64(s.Frsize) //nolint:unconvert // 32 bits on some architectures
	return filesystem{
		device: uint64(info.Sys().(*syscall.Stat_t).Dev), //nolint:unconvert // likewise
		bytes:  eviction.Reading{Available: times(count(s.Bavail), block), Capacity: times(count(s.Blocks), block)},
		inodes: eviction.Reading{Available: count(s.Ffree), Capacity: count(s.Files)},
	}, nil
}

func statInode(path string) (inode, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return inode{}, err
	}
	s := info.Sys().(*syscall.Stat_t)
	return inode{
		device: uint64(s.Dev), //nolint:unconvert // 32 bits on some architectures
		number: s.Ino, bytes: s.Blocks * 512, hardLinked: s.Nlink > 1 && !info.IsDir(),
	}, nil
}
