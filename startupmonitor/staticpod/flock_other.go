//go:build !unix || aix || solaris

package staticpod

import (
	"errors"
	"os"
)

func tryLockFile(*os.File) (bool, error) { return false, errors.ErrUnsupported }

func unlockFile(*os.File) {}
