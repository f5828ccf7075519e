//go:build !unix || aix || solaris

package disk

import (
	"errors"
	"os"
)

func tryLockFile(*os.File) (bool, error) { return false, errors.ErrUnsupported }

func unlockFile(*os.File) {}

func copyOwner(string, os.FileInfo) error { return errors.ErrUnsupported }
