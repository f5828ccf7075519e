//go:build unix && !linux

package poddir

import (
	"errors"
	"os"
)

func mountTmpfs(string, string) error { return errors.ErrUnsupported }

func isOwnTmpfs(string) bool { return false }

func bind(*os.Root, string, string) error { return errors.ErrUnsupported }

func unmount(string) error { return errors.ErrUnsupported }
