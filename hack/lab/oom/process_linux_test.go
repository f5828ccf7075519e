package oom

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// process is a workload in a cgroup of its own.
type process struct {
	cgroup   cgroup
	cmd      *exec.Cmd
	in       io.Writer
	out      *bufio.Scanner
	exited   chan struct{}
	exitedAt time.Time // set before exited is closed
}

func startProcess(tb testing.TB, name string, c cgroup) *process {
	self, err := os.Executable()
	require.NoError(tb, err)
	p := &process{cgroup: c, cmd: exec.Command(self), exited: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), workloadEnv+"="+name)
	p.cmd.Stderr = os.Stderr
	p.in, err = p.cmd.StdinPipe()
	require.NoError(tb, err)
	out, err := p.cmd.StdoutPipe()
	require.NoError(tb, err)
	p.out = bufio.NewScanner(out)
	require.NoError(tb, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // every workload ends by a signal
		p.exitedAt = time.Now()
		close(p.exited)
	}()
	// It joins once it has started, so that the program's own pages are not charged to it.
	p.do(nothing, 0)
	if err := c.add(p.cmd.Process.Pid); err != nil {
		p.kill()
		tb.Fatal(err)
	}
	return p
}

// do reports whether the process did that, as fast as it could, and lived.
func (p *process) do(v verb, size int) bool { return p.doAt(v, size, 0) }

// doAt is do at a rate in bytes a second.
func (p *process) doAt(v verb, size, rate int) bool {
	_, err := fmt.Fprintln(p.in, v, size, rate)
	return err == nil && p.out.Scan()
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.exited
}
