//go:build unix

package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/podrig/podrig/pleg/probe"
)

// maxExecOutput is how much of a command's output its error shows.
const maxExecOutput = 1 << 10

// Exec runs a command with a running instance's environment, folder and cgroup. It
// fits a [probe.Check], and returns:
//
//   - nil if the command exits with 0;
//   - an error with the exit code and the start of the output if it exits otherwise;
//   - ctx's error if ctx ends, which kills the command;
//   - an error that wraps [probe.ErrNotRun] if the command cannot be started, or the
//     instance does not run until the command is done.
func (r *Runtime) Exec(ctx context.Context, id string, command []string) error {
	ctx, end, err := r.begin(ctx)
	if err != nil {
		return notRun(err)
	}
	defer end()
	in := r.find(id)
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("process: running %q: %w", command, ctx.Err())
	case len(command) == 0:
		return notRun(errors.New("the command is empty"))
	case in == nil || !in.running():
		return notRun(fmt.Errorf("container %s is not running", id))
	}
	return r.exec(ctx, in, command)
}

func notRun(cause error) error { return fmt.Errorf("%w: %w", probe.ErrNotRun, cause) }

func (r *Runtime) exec(ctx context.Context, in *instance, command []string) error {
	reader, writer, err := os.Pipe()
	if err != nil {
		return notRun(err)
	}
	defer reader.Close()
	g, err := r.startGroup(in, command, writer, func(g *group) error {
		r.janitor.remember(g)
		return nil
	})
	writer.Close()
	if err != nil {
		return notRun(err)
	}
	output, exit := make(chan []byte, 1), make(chan int, 1)
	go func() { output <- readStart(reader) }()
	go func() {
		code, _ := g.wait() // only an abandoned group fails
		r.janitor.forget(g)
		exit <- code
	}()

	var code int
	select {
	case code = <-exit:
	case <-in.exited:
		code = kill(g, exit)
	case <-ctx.Done():
		code = kill(g, exit)
	}
	switch {
	case code == 0:
		return nil
	case in.group.ended():
		return notRun(fmt.Errorf("container %s has exited", in.id))
	case errors.Is(ended(ctx), ErrClosed):
		return notRun(ErrClosed)
	case ctx.Err() != nil:
		return fmt.Errorf("process: waiting for %q to exit: %w", command[0], ctx.Err())
	}
	_ = reader.SetReadDeadline(time.Now().Add(outputTimeout)) // a daemon may hold the pipe
	if text := bytes.TrimSpace(<-output); len(text) > 0 {
		return fmt.Errorf("%q exited with %d: %s", command[0], code, text)
	}
	return fmt.Errorf("%q exited with %d", command[0], code)
}

// kill returns the group's exit code, unless its leader is stuck in the kernel.
func kill(g *group, exit <-chan int) int {
	g.signal(syscall.SIGKILL)
	select {
	case code := <-exit:
		return code
	case <-time.After(patience):
		return unknownExit
	}
}

// readStart reads on to the end, so that the writer never blocks.
func readStart(from io.Reader) []byte {
	start, _ := io.ReadAll(io.LimitReader(from, maxExecOutput))
	_, _ = io.Copy(io.Discard, from)
	return start
}
