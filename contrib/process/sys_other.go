//go:build unix && !linux

package process

import (
	"errors"
	"fmt"
	"os"
)

var errNeedsLinux = fmt.Errorf("this needs Linux: %w", errors.ErrUnsupported)

func openPidfd(int) (*os.File, error) { return nil, errNeedsLinux }

func awaitExit(*os.File) error { return errNeedsLinux }

func hasExited(*os.File) bool { return false }

func cutFront(*os.File, int64) error { return errNeedsLinux }

func isDelegated(string) bool { return false }
