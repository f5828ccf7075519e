package containers

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/pleg/probe"
)

// Exec implements engine.Engine. As on a kubelet, a command that the container
// does not have is one that could not be run.
func (e *Engine) Exec(ctx context.Context, id string, command []string) error {
	request := &runtimeapi.ExecSyncRequest{ContainerId: id, Cmd: command}
	if deadline, ok := ctx.Deadline(); ok {
		// The runtime kills the command then. Zero would mean never.
		request.Timeout = max(wholeSeconds(time.Until(deadline)), 1)
	}
	reply, err := e.client.ExecSync(ctx, request)
	switch {
	case status.Code(err) == codes.DeadlineExceeded:
		return context.DeadlineExceeded
	case err != nil:
		return fmt.Errorf("%w: %w", probe.ErrNotRun, err)
	case reply.GetExitCode() != 0:
		return fmt.Errorf("exit code %d: %.200s%.200s", reply.GetExitCode(), reply.GetStdout(), reply.GetStderr())
	}
	return nil
}
