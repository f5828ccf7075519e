//go:build !linux

package hoststats

import (
	"errors"
	"io/fs"
)

func statFS(path string) (filesystem, error) {
	return filesystem{}, &fs.PathError{Op: "statfs", Path: path, Err: errors.ErrUnsupported}
}

func statInode(path string) (inode, error) {
	return inode{}, &fs.PathError{Op: "lstat", Path: path, Err: errors.ErrUnsupported}
}
