package process

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// openPidfd returns a file that stands for one process, whoever has its PID later.
func openPidfd(pid int) (*os.File, error) {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	if err := unix.SetNonblock(fd, true); err != nil { // so that Go's poller waits for it
		return nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), "pidfd"), nil
}

// awaitExit returns when the process has exited, and fails when pidfd is closed.
func awaitExit(pidfd *os.File) error {
	conn, err := pidfd.SyscallConn()
	if err != nil {
		return err
	}
	return conn.Read(isReadable)
}

func hasExited(pidfd *os.File) (exited bool) {
	if conn, err := pidfd.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { exited = isReadable(fd) })
	}
	return exited
}

func isReadable(fd uintptr) bool {
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return ready > 0
		}
	}
}

// cutFront drops a file's first bytes in one step, which no append can come between.
func cutFront(file *os.File, bytes int64) error {
	return unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_COLLAPSE_RANGE, 0, bytes)
}

// isDelegated reads the mark that systemd puts on the cgroup of a unit with Delegate=.
func isDelegated(folder string) bool {
	value := make([]byte, 1)
	_, err := unix.Getxattr(folder, "user.delegate", value)
	return err == nil && value[0] == '1'
}
