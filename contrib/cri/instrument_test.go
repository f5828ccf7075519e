package cri_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/status"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/pleg"
)

func TestInstrumentReportsEachCallUnderTheKubeletsName(t *testing.T) {
	s := &server{streamsLists: true}
	s.addSandbox("s1", "a", 0, uid("a"))
	path := socketPath(t, "cri.sock")
	serve(t, path, s)
	dialed, err := cri.Dial(t.Context(), path)
	require.NoError(t, err)
	defer dialed.Close()
	var calls []string
	conn := cri.Instrument(dialed, func(operation string, _ time.Duration, err error) {
		calls = append(calls, fmt.Sprint(operation, " ", status.Code(err)))
		panic("changes no result")
	}, nil)

	rt, err := cri.New(conn, cri.Config{})
	require.NoError(t, err)
	pods, err := rt.List(t.Context())
	require.NoError(t, err)
	require.Len(t, pods, 1)
	client := api.NewRuntimeServiceClient(conn)
	_, err = client.PodSandboxStatus(t.Context(), &api.PodSandboxStatusRequest{PodSandboxId: "s1"})
	require.NoError(t, err)
	_, err = client.RunPodSandbox(t.Context(), &api.RunPodSandboxRequest{})
	require.Error(t, err)
	require.Error(t, rt.Watch(t.Context(), func(pleg.PodID) {}))
	require.Equal(t, []string{
		"list_podsandbox OK", "list_containers OK", "podsandbox_status OK", "run_podsandbox Unimplemented",
		"version OK", "get_container_events Unimplemented",
	}, calls)
}
