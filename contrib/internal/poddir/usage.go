//go:build unix

package poddir

import (
	"context"
	"errors"
	"io/fs"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/hoststats"
)

// Measure returns what a pod keeps on the disk: in all, and by container and by volume, to hold
// against its limits. Volumes in memory count for neither, since their size is their limit.
func (p Pod) Measure(ctx context.Context) (all eviction.DiskUsage, parts eviction.Storage, err error) {
	measure := func(elements ...string) int64 {
		usage, failure := hoststats.FolderUsage(ctx, p.Path(elements...))
		if !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
		all.Bytes += usage.Bytes
		all.Inodes += usage.Inodes
		return usage.Bytes
	}
	measureEach := func(folder string) map[string]int64 {
		entries, failure := readDir(p.Path(folder))
		err = errors.Join(err, failure)
		sizes := make(map[string]int64, len(entries))
		for _, entry := range entries {
			if !isOwnTmpfs(p.Path(folder, entry.Name())) {
				sizes[entry.Name()] = measure(folder, entry.Name())
			}
		}
		return sizes
	}
	parts.Containers = measureEach("logs")
	parts.Volumes = measureEach("volumes")
	measure("files")
	parts.Total = all.Bytes
	return all, parts, err
}
