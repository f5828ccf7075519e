//go:build unix

package supervisor

import (
	"errors"
	"os"
	"syscall"
	"time"
)

// Most containers are one process group, which one signal ends. Finding a process that has
// left the group can take a look at all of /proc, so looks begin late and grow rarer.
const (
	firstLookAfterTerm = 100 * time.Millisecond
	firstLookAfterExit = 10 * time.Millisecond
	maxLookGap         = 2 * time.Second
)

// stop sends SIGTERM unless that has been done, and brings SIGKILL forward to the end of grace.
func (s *supervisor) stop(grace time.Duration) {
	if killAt := time.Now().Add(grace); s.killAt.IsZero() || killAt.Before(s.killAt) {
		s.killAt = killAt
	}
	if grace > 0 && !s.killing() {
		s.term(s.group)
		s.lookSoon(min(firstLookAfterTerm, grace/2))
	}
}

func (s *supervisor) killing() bool { return !s.killAt.IsZero() && !time.Now().Before(s.killAt) }

func (s *supervisor) term(group int) {
	if group != 0 && !s.termed[group] {
		s.termed[group] = true
		_ = syscall.Kill(-group, syscall.SIGTERM)
	}
}

func (s *supervisor) lookSoon(gap time.Duration) {
	if at := time.Now().Add(gap); s.lookAt.IsZero() || at.Before(s.lookAt) {
		s.lookAt, s.lookGap = at, max(gap, time.Millisecond)
	}
}

// exited takes the command's exit. Outside a stop, the rest of the container is killed.
func (s *supervisor) exited(code int) {
	s.state.Code = code
	_ = s.enter(PhaseExited)
	if s.killAt.IsZero() {
		s.killAt = time.Now()
	}
	s.lookSoon(firstLookAfterExit)
}

// step does what is due, and reports whether nothing of the container is left.
func (s *supervisor) step() (done bool) {
	hasChildren := s.reap()
	if s.Outlive && len(s.watchers) == 0 && isDeleted(s.stateFile) {
		s.stop(0) // no agent could find the container again
	}
	if s.killing() && !s.killed {
		s.kill()
	}
	if s.state.Phase == PhaseExited {
		// The group can have members that are no descendants, if it was inherited or the
		// system has no subreapers.
		if s.group != 0 && (s.killed || syscall.Kill(-s.group, 0) != nil) {
			s.group = 0
		}
		if !hasChildren && s.group == 0 {
			return true
		}
	}
	if !s.lookAt.IsZero() && !time.Now().Before(s.lookAt) {
		s.look()
	}
	return false
}

// arm sets the timer for the next step that no event would bring.
func (s *supervisor) arm(timer *time.Timer) {
	switch {
	case s.killed:
		timer.Reset(time.Until(s.lookAt))
	case !s.killAt.IsZero():
		timer.Reset(min(time.Until(s.lookAt), time.Until(s.killAt)))
	case len(s.watchers) == 0:
		timer.Reset(time.Second) // to see whether the folder is deleted
	}
}

// reap collects the children that have exited, and reports whether others remain.
func (s *supervisor) reap() (remain bool) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return !errors.Is(err, syscall.ECHILD)
		}
		code := status.ExitStatus()
		if status.Signaled() {
			code = 128 + int(status.Signal())
		}
		switch {
		case s.execs[pid] != nil:
			s.endExec(pid, code)
		case s.state.Phase == PhaseExited:
			s.lookSoon(firstLookAfterExit) // its orphans are children now
		case pid == s.group:
			s.exited(code)
		}
	}
}

func (s *supervisor) kill() {
	s.killed = true
	s.lookSoon(firstLookAfterExit)
	if s.group != 0 {
		_ = syscall.Kill(-s.group, syscall.SIGKILL)
	}
	if s.Cgroup != "" { // this also reaches a process of another user
		_ = os.WriteFile(s.Cgroup+"/cgroup.kill", []byte("1"), 0)
	}
}

// look signals the children's process groups. Every process of the container is a child,
// or becomes one when its parent dies. A child keeps its PID until it is reaped, so no
// signal can reach a stranger.
func (s *supervisor) look() {
	for _, pid := range children() {
		group, err := syscall.Getpgid(pid)
		switch {
		case err != nil:
		case s.killed:
			_ = syscall.Kill(-group, syscall.SIGKILL)
		case s.execs[pid] == nil:
			s.term(group)
		}
	}
	s.lookGap = min(2*s.lookGap, maxLookGap)
	s.lookAt = time.Now().Add(s.lookGap)
}

func isDeleted(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Sys().(*syscall.Stat_t).Nlink == 0
}
