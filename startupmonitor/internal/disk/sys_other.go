//go:build !unix || aix || solaris

package disk

import (
	"os"
)

// CanLock is false where there is no flock(2).
const CanLock = false

func owner(os.FileInfo) (uid, gid int) { return -1, -1 }
