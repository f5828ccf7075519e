//go:build !linux

package hoststats

import (
	"errors"
	"io/fs"
)

func statFS(path string) (filesystem, error) {
	return filesystem{}, &fs.PathError{Op: "statfs", Path: path, Err: errors.ErrUnsupported}
}
