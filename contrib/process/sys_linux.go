package process

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// ownProgram is this very program, even after an upgrade has replaced its file.
func ownProgram() string { return "/proc/self/exe" }

// withShortPath calls use with a name for folder that fits in a socket's address.
func withShortPath[T any](folder string, use func(string) (T, error)) (result T, err error) {
	file, err := os.Open(folder)
	if err != nil {
		return result, err
	}
	defer file.Close()
	return use("/proc/self/fd/" + strconv.Itoa(int(file.Fd())))
}

// openPidfd returns a file that stands for one process, whoever has its PID later.
func openPidfd(pid int) (*os.File, error) {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	return os.NewFile(uintptr(fd), "pidfd"), nil
}

// isDelegated reads the mark that systemd puts on the cgroup of a unit with Delegate=.
func isDelegated(folder string) bool {
	value := make([]byte, 1)
	_, err := unix.Getxattr(folder, "user.delegate", value)
	return err == nil && value[0] == '1'
}
