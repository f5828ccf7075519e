//go:build unix && !linux

package supervisor

import (
	"os"
	"syscall"
)

// Without subreapers, a container is its command's process group.

func gainedPrivileges() bool { return os.Getuid() != os.Geteuid() || os.Getgid() != os.Getegid() }

func (s *supervisor) prepare() error {
	syscall.Umask(0o022)
	return nil
}

// HasMark needs Linux.
func HasMark(int, int) (bool, error) { return false, nil }

func (s *supervisor) forkExec(path string, command []string, attr *syscall.ProcAttr) (int, error) {
	attr.Sys = &syscall.SysProcAttr{Setsid: true}
	return syscall.ForkExec(path, command, attr)
}

func children() []int { return nil }

func awaitExit(int32) {}

func discardFront(*os.File, int64) {}
