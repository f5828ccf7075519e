package containers_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/pleg/probe"
)

// A runtime may send SIGTERM for each call that has a timeout.
func TestAShorterGraceKillsWithNoSecondSIGTERM(t *testing.T) {
	first, giveUp := context.WithCancel(t.Context())
	var calls atomic.Int32
	s := &server{during: func(ctx context.Context, method string) {
		if method == "StopContainer" && calls.Add(1) == 1 {
			giveUp()
			<-ctx.Done() // the container ignores the signal
		}
	}}
	e := s.start(t)
	require.ErrorIs(t, e.StopContainer(first, "c", time.Hour), context.Canceled)

	require.NoError(t, e.StopContainer(t.Context(), "c", time.Millisecond))
	require.EqualValues(t, 2, calls.Load())
	require.Zero(t, lastRequest[api.StopContainerRequest](s, "StopContainer").GetTimeout())
}

func TestExecTellsAFailureFromARuntimeThatIsDown(t *testing.T) {
	exec := func(answer any) error {
		return (&server{answers: map[string]any{"ExecSync": answer}}).start(t).Exec(t.Context(), "c", []string{"true"})
	}
	require.NoError(t, exec(&api.ExecSyncResponse{}))
	require.EqualError(t, exec(&api.ExecSyncResponse{ExitCode: 2, Stderr: []byte("no")}), "exit code 2: no")
	require.Equal(t, context.DeadlineExceeded, exec(status.Error(codes.DeadlineExceeded, "slow")))
	require.ErrorIs(t, exec(status.Error(codes.Unavailable, "down")), probe.ErrNotRun)
}
