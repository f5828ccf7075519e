//go:build unix

package process

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/podrig/podrig/contrib/process/internal/supervisor"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/probe"
)

// Exec runs a command with a running instance's environment, folder and cgroup. What
// the command leaves running is part of the container. Exec fits a [probe.Check], and returns:
//
//   - nil if the command exits with 0;
//   - an error with the exit code and the start of the output if it exits otherwise;
//   - ctx's error if ctx ends, which kills the command;
//   - an error that wraps [probe.ErrNotRun] if the command cannot be started, or the
//     instance does not run until the command is done.
func (r *Runtime) Exec(ctx context.Context, id string, command []string) error {
	answer, err := r.exec(ctx, id, command)
	code, output := answer.Int(1), strings.TrimSpace(answer.Arg(2))
	switch {
	case err != nil:
		return err
	case answer.Arg(0) == supervisor.NoProgram:
		return notRun(errors.New(answer.Arg(1)))
	case code == 0:
		return nil
	case output == "":
		return fmt.Errorf("%q exited with %d", command[0], code)
	}
	return fmt.Errorf("%q exited with %d: %s", command[0], code, output)
}

// ExecContainer implements [podrun.Execer].
func (r *Runtime) ExecContainer(ctx context.Context, id string, command []string, timeout time.Duration) (exitCode int, err error) {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, podrun.ErrExecTimeout)
		defer cancel()
	}
	answer, err := r.exec(ctx, id, command)
	switch {
	case err != nil && errors.Is(context.Cause(ctx), podrun.ErrExecTimeout):
		return 0, podrun.ErrExecTimeout
	case answer.Arg(0) == supervisor.NoProgram:
		return 127, nil
	}
	return int(answer.Int(1)), err
}

// exec returns the supervisor's Result or NoProgram.
func (r *Runtime) exec(ctx context.Context, id string, command []string) (supervisor.Message, error) {
	ctx, end, err := r.begin(ctx)
	if err != nil {
		return nil, notRun(err)
	}
	defer end()
	answer, err := r.ask(ctx, id, append(supervisor.Message{supervisor.Exec}, command...))
	switch {
	case err != nil && errors.Is(ended(ctx), ErrClosed):
		return nil, notRun(ErrClosed)
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("process: waiting for a command in container %s: %w", id, ctx.Err())
	case err != nil:
		return nil, notRun(fmt.Errorf("container %s is not running: %w", id, err))
	case answer.Arg(0) == supervisor.NotRun:
		return nil, notRun(errors.New(answer.Arg(1)))
	}
	return answer, nil
}

func notRun(cause error) error { return fmt.Errorf("%w: %w", probe.ErrNotRun, cause) }

// ask sends a message to an instance's supervisor on a connection of its own.
func (r *Runtime) ask(ctx context.Context, id string, m supervisor.Message) (supervisor.Message, error) {
	if r.find(id) == nil || ctx.Err() != nil {
		return nil, errors.New("it is unknown")
	}
	conn, err := r.dial(id)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := supervisor.Send(conn, m...); err != nil {
		return nil, err
	}
	return supervisor.Receive(conn)
}
