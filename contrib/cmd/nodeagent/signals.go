//go:build unix

package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/podrig/podrig/contrib/internal/agent"
)

// handleSignals returns a context that also ends on SIGUSR1.
func handleSignals(ctx context.Context) (_ context.Context, stop func()) {
	signal.Ignore(syscall.SIGPIPE) // or else the agent dies when the reader of its log does
	if os.Getpid() == 1 {
		go reapOrphans()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	endPods := make(chan os.Signal, 1)
	signal.Notify(endPods, syscall.SIGUSR1)
	go func() {
		select {
		case <-endPods:
			cancel(agent.ErrEndPods)
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		signal.Stop(endPods)
		cancel(nil)
	}
}

// reapOrphans does PID 1's duty for what is no pod's, such as the orphans of a docker exec.
// It also takes supervisors, which is harmless: they leave their exit codes in files.
func reapOrphans() {
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	for {
		if pid, _ := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); pid <= 0 {
			<-exits
		}
	}
}
