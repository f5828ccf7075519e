//go:build !linux

package hoststats

import (
	"context"
	"errors"
	"io/fs"

	"github.com/podrig/podrig/eviction"
)

func statFS(path string) (filesystem, error) {
	return filesystem{}, &fs.PathError{Op: "statfs", Path: path, Err: errors.ErrUnsupported}
}

func measureFolder(context.Context, string) (eviction.DiskUsage, error) {
	return eviction.DiskUsage{}, errors.ErrUnsupported
}
