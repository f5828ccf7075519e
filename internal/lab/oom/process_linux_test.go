package oom

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const workloadEnv = "PODRIG_OOM_WORKLOAD"

func TestMain(m *testing.M) {
	if os.Getenv(workloadEnv) != "" {
		workload()
		return
	}
	m.Run()
}

// workload reads amounts, takes each at the growth rate, and answers with a line. It
// ends with its input, so it cannot outlive the test.
func workload() {
	const step = mib
	for {
		var amount int
		if _, err := fmt.Scanln(&amount); err != nil {
			return
		}
		start := time.Now()
		for taken := 0; taken < amount; taken += step {
			time.Sleep(time.Until(start.Add(time.Duration(taken/step) * time.Second / (growth / step))))
			_, err := syscall.Mmap(-1, 0, step, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_POPULATE)
			if err != nil {
				log.Fatal(err)
			}
		}
		fmt.Println("done")
	}
}

// process is a workload in a cgroup of its own.
type process struct {
	cgroup cgroup
	cmd    *exec.Cmd
	in     io.Writer
	out    *bufio.Scanner
	exited chan struct{}
}

func startProcess(tb testing.TB, c cgroup) *process {
	self, err := os.Executable()
	require.NoError(tb, err)
	p := &process{cgroup: c, cmd: exec.Command(self), exited: make(chan struct{})}
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), workloadEnv+"=1"), os.Stderr
	p.in, err = p.cmd.StdinPipe()
	require.NoError(tb, err)
	out, err := p.cmd.StdoutPipe()
	require.NoError(tb, err)
	p.out = bufio.NewScanner(out)
	require.NoError(tb, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // every workload ends by a signal
		close(p.exited)
	}()
	if err := c.add(p.cmd.Process.Pid); err != nil {
		p.kill()
		tb.Fatal(err)
	}
	return p
}

// take reports whether the process got that many more bytes and lived.
func (p *process) take(amount int) bool {
	_, err := fmt.Fprintln(p.in, amount)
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
