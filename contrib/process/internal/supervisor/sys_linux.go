package supervisor

import (
	"errors"
	"os"
	"strconv"
	"syscall"
	"unsafe"
)

// This file makes its own system calls, since x/sys/unix imports strings.

const (
	prSetChildSubreaper = 36
	rlimitLocks         = 10
)

func gainedPrivileges() bool {
	dumpable, _, _ := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_GET_DUMPABLE, 0, 0)
	return dumpable != 1
}

// prepare makes this process a subreaper, and sheds what the agent was started with.
func (s *supervisor) prepare() error {
	if _, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, prSetChildSubreaper, 1, 0); errno != 0 {
		return os.NewSyscallError("becoming a subreaper", errno)
	}
	_ = os.WriteFile("/proc/self/comm", []byte(Name), 0) // for ps, which would show "exe"
	var limit syscall.Rlimit
	if syscall.Getrlimit(rlimitLocks, &limit) == nil {
		limit.Cur = uint64(s.Mark)
		_ = syscall.Setrlimit(rlimitLocks, &limit)
	}
	syscall.Umask(0o022)

	// A child gets the default for each signal that Go handles. These are the others.
	var zero [8]uint64 // the default action, and also the empty set
	const setSize, setMask = 8, 2
	for _, signal := range []syscall.Signal{syscall.SIGCONT, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU, 32, 33, 34} {
		_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&zero)), 0, setSize, 0, 0)
	}
	_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGPROCMASK, setMask, uintptr(unsafe.Pointer(&zero)), 0, setSize, 0, 0)

	if s.Inherited != 0 {
		syscall.CloseOnExec(inheritedFD)
	}
	for _, fd := range numbersIn("/proc/self/fd") {
		flags, _, errno := syscall.RawSyscall(syscall.SYS_FCNTL, uintptr(fd), syscall.F_GETFD, 0)
		if fd > syscall.Stderr && errno == 0 && flags&syscall.FD_CLOEXEC == 0 {
			syscall.Close(fd)
		}
	}
	return nil
}

// HasMark reports whether a process descends from the supervisor with that Spec.Mark. It
// finds what is left if a supervisor is killed. The mark is the soft limit on file locks,
// which Linux has not enforced since 2.4. Unlike a variable, a session or a parent, it
// stays with a daemon.
func HasMark(pid, mark int) (bool, error) {
	var limit syscall.Rlimit
	_, _, errno := syscall.RawSyscall6(syscall.SYS_PRLIMIT64, uintptr(pid), rlimitLocks, 0, uintptr(unsafe.Pointer(&limit)), 0, 0)
	if errno != 0 {
		return false, errno
	}
	return mark != 0 && limit.Cur == uint64(mark), nil
}

func (s *supervisor) forkExec(path string, command []string, attr *syscall.ProcAttr) (int, error) {
	attr.Sys = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	if s.Cgroup != "" {
		cgroup, err := os.Open(s.Cgroup)
		if err != nil {
			return 0, err
		}
		defer cgroup.Close()
		attr.Sys.UseCgroupFD, attr.Sys.CgroupFD = true, int(cgroup.Fd())
	}
	// Go cannot act between fork and exec, so the child inherits its score. The kernel
	// refuses one that is below what root has granted.
	const score = "/proc/self/oom_score_adj"
	if own, err := os.ReadFile(score); err == nil {
		_ = os.WriteFile(score, []byte(Number(s.OOMScoreAdj)), 0)
		defer os.WriteFile(score, own, 0) //nolint:errcheck // going back is always allowed
	}
	return syscall.ForkExec(path, command, attr)
}

// children lists this process's children, with those that wait to be reaped.
func children() (pids []int) {
	if list, err := os.ReadFile("/proc/thread-self/children"); err == nil {
		pid := 0
		for _, c := range list { // each number is followed by a space
			if c == ' ' {
				pids, pid = append(pids, pid), 0
			} else {
				pid = 10*pid + int(c-'0')
			}
		}
		return pids
	}
	// The kernel was built without that file. Only a child can be waited for.
	const byPID, peek = 1, syscall.WEXITED | syscall.WNOHANG | syscall.WNOWAIT
	for _, pid := range numbersIn("/proc") {
		if _, _, errno := syscall.RawSyscall6(syscall.SYS_WAITID, byPID, uintptr(pid), 0, peek, 0, 0); errno == 0 {
			pids = append(pids, pid)
		}
	}
	return pids
}

func numbersIn(path string) (numbers []int) {
	folder, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(0)
	for _, name := range names {
		if n, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

func awaitExit(pidfd int32) {
	poll := struct {
		fd              int32
		events, revents int16
	}{fd: pidfd, events: syscall.EPOLLIN}
	for {
		_, _, errno := syscall.Syscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&poll)), 1, 0, 0, 0, 0)
		if !errors.Is(errno, syscall.EINTR) {
			return
		}
	}
}

func discardFront(file *os.File, bytes int64) {
	const keepSize, punchHole = 1, 2
	_ = syscall.Fallocate(int(file.Fd()), keepSize|punchHole, 0, bytes)
}
