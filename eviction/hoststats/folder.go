package hoststats

import (
	"context"
	"fmt"

	"github.com/podrig/podrig/eviction"
)

// FolderUsage measures a folder and all below it, at any depth, such as a pod's logs
// and local volumes. It counts the blocks in use and each inode once, and follows no
// link. It stays on the folder's filesystem, which includes its btrfs subvolumes and an
// overlay's layers.
//
// What vanishes meanwhile is skipped. If something cannot be read, it returns the rest
// along with the first error.
func FolderUsage(ctx context.Context, dir string) (eviction.DiskUsage, error) {
	usage, err := measureFolder(ctx, dir)
	if err != nil {
		return usage, fmt.Errorf("hoststats: measuring %s: %w", dir, err)
	}
	return usage, nil
}
