//go:build unix

package process

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/podrig/podrig/contrib/process/internal/supervisor"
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
	ctx, end, err := r.begin(ctx)
	if err != nil {
		return notRun(err)
	}
	defer end()
	answer, err := r.ask(ctx, id, append(supervisor.Message{supervisor.Exec}, command...))
	switch {
	case err != nil && errors.Is(ended(ctx), ErrClosed):
		return notRun(ErrClosed)
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("process: waiting for a command in container %s: %w", id, ctx.Err())
	case err != nil:
		return notRun(fmt.Errorf("container %s is not running: %w", id, err))
	case answer.Arg(0) != supervisor.Result:
		return notRun(errors.New(answer.Arg(1)))
	case answer.Int(1) == 0:
		return nil
	}
	if output := strings.TrimSpace(answer.Arg(2)); output != "" {
		return fmt.Errorf("%q exited with %d: %s", command[0], answer.Int(1), output)
	}
	return fmt.Errorf("%q exited with %d", command[0], answer.Int(1))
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
