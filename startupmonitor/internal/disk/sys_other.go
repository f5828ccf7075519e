//go:build !unix || aix || solaris

package disk

import (
	"errors"
	"os"
)

// CanLock is false where there is no flock(2).
const CanLock = false

func tryLockFile(*os.File) (bool, error) { return false, errors.ErrUnsupported }

func unlockFile(*os.File) {}

func owner(os.FileInfo) (uid, gid int) { return -1, -1 }
