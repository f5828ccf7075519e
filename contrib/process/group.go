//go:build unix

package process

import (
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// unknownExit stands for an exit code that the agent cannot learn.
const unknownExit = -1

// group is a process that leads a session and a process group of its own.
type group struct {
	pid   int
	child *exec.Cmd // nil if an earlier agent started the leader
	// pidfd lets the wait for the leader take no thread, and be given up. It is nil
	// where the system has none, which Adopt rules out.
	pidfd *os.File

	// mu guards gone, and is held while signalling.
	mu   sync.Mutex
	gone bool // the leader has exited, so pid may be another process's
}

// startGroup runs a command in an instance's surroundings. The command runs only after
// register has succeeded, and never if the agent dies before that.
func (r *Runtime) startGroup(in *instance, command []string, output *os.File, register func(*group) error) (*group, error) {
	cmd, err := gatedCommand(in.spec, command, r.mark(in))
	if err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = output, output
	gate, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	defer gate.Close()

	g := &group{pid: cmd.Process.Pid, child: cmd}
	release := func() error {
		if g.pidfd, err = openPidfd(g.pid); err != nil && r.cfg.Adopt {
			return err
		}
		if err := register(g); err != nil {
			return err
		}
		if err := in.cgroup.add(g.pid); err != nil {
			return err
		}
		adjustOOMScore(g.pid, in.spec.OOMScoreAdj)
		_, err := gate.Write([]byte("\n"))
		return err
	}
	if err := release(); err != nil {
		g.signal(syscall.SIGKILL)
		_, _ = g.wait()
		r.janitor.forget(g)
		return nil, err
	}
	return g, nil
}

// wait returns the leader's exit code, having killed the rest of the group. It fails
// only if the group was abandoned.
func (g *group) wait() (code int, err error) {
	if g.pidfd == nil {
		// The PID stays taken while the group has members, so killing after reaping is safe
		// unless the system goes through all its PIDs in between.
		defer g.killRest()
		return g.reap(), nil
	}
	defer g.pidfd.Close()
	if err := awaitExit(g.pidfd); err != nil {
		return 0, err
	}
	g.killRest()
	return g.reap(), nil
}

func (g *group) reap() int {
	if g.child == nil {
		return unknownExit
	}
	_ = g.child.Wait() // the exit is in ProcessState
	state := g.child.ProcessState
	if state == nil { // something else in the agent reaps children
		return unknownExit
	}
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}

func (g *group) killRest() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.signalLocked(syscall.SIGKILL)
	g.gone = true
}

func (g *group) signal(signal syscall.Signal) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.signalLocked(signal)
}

func (g *group) signalLocked(signal syscall.Signal) {
	if !g.gone {
		_ = syscall.Kill(-g.pid, signal) // fails when all have exited
	}
}

func (g *group) ended() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.gone
}

// abandon makes wait fail, and leaves the processes alone.
func (g *group) abandon() { g.pidfd.Close() }
