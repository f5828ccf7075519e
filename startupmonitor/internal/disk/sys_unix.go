//go:build unix && !aix && !solaris

package disk

import (
	"os"
	"syscall"
)

// CanLock is false where there is no flock(2).
const CanLock = true

func owner(info os.FileInfo) (uid, gid int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}
