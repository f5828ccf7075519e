//go:build unix

package process

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/podrig/podrig/contrib/internal/engine"
)

// markVariable is in the environment of all that a container starts, which is
// how a daemon that left the process group is still found.
const markVariable = "NODEAGENT_CONTAINER"

// group is a running container: a process that leads a session of its own.
type group struct {
	cmd     *exec.Cmd
	mark    string
	janitor *janitor
	done    chan struct{}

	mu     sync.Mutex
	reaped bool // from then on the ID may be another process's
}

func startGroup(c engine.Container, mark string, j *janitor) (*group, error) {
	search := os.Getenv("PATH")
	var env []string
	for _, v := range c.Spec.Env {
		if env = append(env, v.Name+"="+v.Value); v.Name == "PATH" {
			search = v.Value
		}
	}
	program, err := lookPath(c.Spec.Command[0], search)
	if err != nil {
		return nil, err
	}
	dir := cmp.Or(c.Spec.WorkingDir, "/")
	if _, err := os.Stat(dir); err != nil {
		return nil, fmt.Errorf("workingDir: %w", err) // exec would blame the program
	}
	log, err := os.OpenFile(filepath.Join(c.Sandbox.LogDir, c.LogFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := &exec.Cmd{
		Path:        program,
		Args:        slices.Concat(c.Spec.Command, c.Spec.Args),
		Env:         append(env, "PATH="+search, markVariable+"="+mark),
		Dir:         dir,
		Stdout:      log,
		Stderr:      log,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	j.add(cmd.Process.Pid)
	adjustOOMScore(cmd.Process.Pid, c.OOMScoreAdj)
	return &group{cmd: cmd, mark: mark, janitor: j, done: make(chan struct{})}, nil
}

// lookPath is exec.LookPath on the pod's PATH, not the agent's.
func lookPath(name, search string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, dir := range filepath.SplitList(search) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
			return path, nil
		}
	}
	return "", &exec.Error{Name: name, Err: exec.ErrNotFound}
}

// wait reports the leader's exit, once its descendants are killed too. It returns
// after the longer search for any that dodged that.
func (g *group) wait(exited func(code int)) {
	_ = g.cmd.Wait() // the exit is in ProcessState
	g.signal(syscall.SIGKILL)
	g.mu.Lock()
	g.reaped = true
	g.mu.Unlock()
	g.janitor.remove(g.cmd.Process.Pid)
	finishSearch := killMarked(g.mark)

	code := g.cmd.ProcessState.ExitCode()
	if status, ok := g.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		code = 128 + int(status.Signal())
	}
	exited(code)
	close(g.done)
	finishSearch()
}

func (g *group) signal(sig syscall.Signal) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.reaped {
		_ = syscall.Kill(-g.cmd.Process.Pid, sig) // fails when all have exited
	}
}

func (g *group) stop(ctx context.Context, grace time.Duration) error {
	if grace > 0 {
		g.signal(syscall.SIGTERM)
	}
	expired := time.After(grace)
	for {
		select {
		case <-g.done:
			return nil
		case <-expired:
			g.signal(syscall.SIGKILL)
		case <-ctx.Done():
			return fmt.Errorf("waiting for process %d to exit: %w", g.cmd.Process.Pid, ctx.Err())
		}
	}
}
