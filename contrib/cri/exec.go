//go:build unix

package cri

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/kube/probes"
	"github.com/podrig/podrig/pleg/podrun"
)

// lateVerdict is how long after a command's timeout a runtime that is well has said so.
const lateVerdict = 2 * time.Second

// ExecContainer implements [podrun.Execer]. CRI counts in seconds, so timeout is rounded up.
//
// The runtime keeps the time, from the command's start. If it stalls meanwhile, it may blame the
// command. So a command whose timeout is reported late is run once more.
//
// A command with no timeout is a hook. If ctx ends, it runs on until its container stops, as under a kubelet.
func (n *Node) ExecContainer(ctx context.Context, id string, command []string, timeout time.Duration) (int, error) {
	request := &runtimeapi.ExecSyncRequest{ContainerId: id, Cmd: command, Timeout: wholeSeconds(timeout)}
	began := time.Now()
	reply, err := n.execSync(ctx, request)
	if timedOut(ctx, reply, err) && time.Since(began)-lateVerdict > timeout {
		reply, err = n.client.ExecSync(ctx, request)
	}
	switch message := status.Convert(err).Message(); {
	case timedOut(ctx, reply, err):
		return 0, podrun.ErrExecTimeout
	case err == nil:
		return int(reply.GetExitCode()), nil
	// CRI has no code for a command that cannot be started. These are runc's and crun's words.
	case strings.Contains(message, "executable file") && strings.Contains(message, "not found"),
		strings.Contains(message, `exec: "`) && strings.Contains(message, "no such file"):
		return 127, nil
	case strings.Contains(message, `exec: "`) && strings.Contains(message, "permission denied"):
		return 126, nil
	}
	return 0, failure(ctx, "running a command in container "+id, err)
}

func (n *Node) execSync(ctx context.Context, request *runtimeapi.ExecSyncRequest) (*runtimeapi.ExecSyncResponse, error) {
	if request.GetTimeout() > 0 || ctx.Err() != nil {
		return n.client.ExecSync(ctx, request)
	}
	// The runtime kills the command of a call that is cancelled.
	var reply *runtimeapi.ExecSyncResponse
	done := make(chan error, 1)
	n.background.Go(func() {
		var err error
		reply, err = n.client.ExecSync(context.WithoutCancel(ctx), request)
		done <- err
	})
	select {
	case err := <-done:
		return reply, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// timedOut reads containerd's way of saying so, and CRI-O's.
func timedOut(ctx context.Context, reply *runtimeapi.ExecSyncResponse, err error) bool {
	// The runtime can see the call's own deadline pass a moment before the context does.
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < ackDelay {
		return false
	}
	return status.Code(err) == codes.DeadlineExceeded || reply.GetExitCode() == -1 && string(reply.GetStderr()) == "command timed out"
}

// CheckGRPC implements [podrun.GRPCChecker].
func (*Node) CheckGRPC(ctx context.Context, address, service string) error {
	return probes.GRPC(address, service)(ctx)
}
