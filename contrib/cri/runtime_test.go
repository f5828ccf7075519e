package cri_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/pleg"
)

const (
	running = api.ContainerState_CONTAINER_RUNNING
	exited  = api.ContainerState_CONTAINER_EXITED
)

// members lists the runtime, checks that Inspect agrees, and returns each pod's instances.
func members(t *testing.T, rt *cri.Runtime) map[pleg.PodID]string {
	t.Helper()
	pods, err := rt.List(t.Context())
	require.NoError(t, err)
	all := map[pleg.PodID]string{}
	for _, pod := range pods {
		full, err := rt.Inspect(t.Context(), pod.ID)
		require.NoError(t, err)
		require.ElementsMatch(t, pod.Sandboxes, full.Summary().Sandboxes)
		require.ElementsMatch(t, pod.Containers, full.Summary().Containers)
		all[pod.ID] = fmt.Sprint(pod.Sandboxes, pod.Containers)
	}
	return all
}

func TestListAndInspectAgreeOnWhatBelongsToAPod(t *testing.T) {
	for _, streamed := range []bool{false, true} {
		s := &server{streamsLists: streamed}
		s.addSandbox("s1", "labelled", 0, uid("labelled"))
		s.addContainer("c1", "s1", running, uid("labelled"))
		s.addContainer("c2", "s1", api.ContainerState_CONTAINER_CREATED, nil)
		s.addSandbox("s2", "bare", 0, nil)
		s.addContainer("c3", "s2", exited, uid("labelled"))
		s.addSandbox("s3", "", 0, nil)
		s.addContainer("c4", "gone", api.ContainerState(99), uid("orphan"))
		s.addContainer("c5", "gone", running, nil)

		require.Equal(t, map[pleg.PodID]string{
			"labelled": "[{s1 running}] [{c1 running} {c2 created}]",
			"bare":     "[{s2 running}] [{c3 exited}]",
			"s3":       "[{s3 running}] []",
			"orphan":   "[] [{c4 unknown}]",
		}, members(t, s.start(t, cri.Config{})))
		if streamed {
			require.Zero(t, s.count("unary", 0))
		} else {
			require.Equal(t, 2, s.count("streamed", 0), "each streamed call is tried once")
		}
	}
}

func TestInspectOrdersByAttemptNotByTime(t *testing.T) {
	s := &server{}
	s.addSandbox("new", "a", 1, uid("a"))
	s.addSandbox("old", "a", 0, uid("a"))
	s.sandboxes[1].State = api.PodSandboxState_SANDBOX_NOTREADY
	s.addContainer("c1", "old", exited, uid("a"))
	s.addContainer("c0", "new", running, uid("a"))
	s.containers[1].Metadata.Attempt = 3

	got, err := s.start(t, cri.Config{}).Inspect(t.Context(), "a")
	require.NoError(t, err)
	native := got.Native.(cri.NativeStatus)
	require.Equal(t, "new", native.Sandboxes[1].GetId())
	require.Equal(t, "c0", native.Containers[1].GetId())
	at := func(nanos int64) time.Time { return time.Unix(0, nanos) }
	require.Equal(t, pleg.PodStatus{
		ID: "a", Name: "name", Namespace: "space", IPs: []string{"v4-new", "v6-new"}, Native: native,
		Sandboxes: []pleg.SandboxStatus{
			{ID: "old", State: pleg.StateExited, CreatedAt: at(1000)},
			{ID: "new", Attempt: 1, State: pleg.StateRunning, CreatedAt: at(999)},
		},
		Containers: []pleg.ContainerStatus{{
			ID: "c1", Name: "app", SandboxID: "old", Attempt: 2, State: pleg.StateExited, Image: "image",
			CreatedAt: at(1), StartedAt: at(2), FinishedAt: at(3), ExitCode: 137, Reason: "OOMKilled", Message: "too large",
		}, {
			ID: "c0", Name: "app", SandboxID: "new", Attempt: 3, State: pleg.StateRunning, Image: "image",
			CreatedAt: at(1), StartedAt: at(2),
		}},
	}, got)
}

func TestLabelsHideOtherPods(t *testing.T) {
	s := &server{}
	for _, owner := range []string{"me", "you"} {
		for _, pod := range []pleg.PodID{"shared", pleg.PodID(owner)} {
			labels, name := map[string]string{"owner": owner, cri.PodUIDLabel: string(pod)}, owner+"-"+string(pod)
			s.addSandbox(name, pod, 0, labels)
			s.addContainer("c-"+name, name, running, labels)
		}
	}
	rt := s.start(t, cri.Config{Labels: map[string]string{"owner": "me"}})
	require.Equal(t, map[pleg.PodID]string{
		"shared": "[{me-shared running}] [{c-me-shared running}]",
		"me":     "[{me-me running}] [{c-me-me running}]",
	}, members(t, rt))

	other, err := rt.Inspect(t.Context(), "you")
	require.NoError(t, err)
	require.Equal(t, pleg.PodStatus{ID: "you"}, other)
}

func TestAListOf16MiBWorksOnAnyConnection(t *testing.T) {
	s := &server{}
	const containers = 11_000
	for i := range containers {
		s.addContainer(fmt.Sprint(i), "s", running, map[string]string{cri.PodUIDLabel: fmt.Sprint(i), "pad": strings.Repeat("x", 16<<20/containers)})
	}
	path := socketPath(t, "cri.sock")
	serve(t, path, s)
	conn, err := grpc.NewClient("unix:"+path, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer conn.Close()
	rt, err := cri.New(conn, cri.Config{})
	require.NoError(t, err)

	pods, err := rt.List(t.Context())
	require.NoError(t, err)
	require.Len(t, pods, containers)
}

func TestAListThatIsCutShortIsDiscarded(t *testing.T) {
	s := &server{streamsLists: true, afterBatch: func() error { return status.Error(codes.Aborted, "cut") }}
	for _, id := range []pleg.PodID{"a", "b", "c"} {
		s.addSandbox(string(id), id, 0, nil)
	}
	pods, err := s.start(t, cri.Config{}).List(t.Context())
	require.Equal(t, codes.Aborted, status.Code(err))
	require.Nil(t, pods)
}

func TestWhatVanishesBeforeItsStatusIsNoError(t *testing.T) {
	for _, victim := range []string{"sandbox", "container"} {
		for _, code := range []codes.Code{codes.NotFound, codes.Unknown} {
			s := &server{}
			s.beforeStatus = func(_ context.Context, id string) error {
				if id != victim {
					return nil
				}
				s.remove(id)
				return status.Error(code, "vanished")
			}
			s.addSandbox("sandbox", "a", 0, uid("a"))
			s.addContainer("container", "sandbox", running, uid("a"))

			got, err := s.start(t, cri.Config{}).Inspect(t.Context(), "a")
			require.NoError(t, err)
			require.Equal(t, victim == "sandbox", len(got.Sandboxes) == 0)
			require.Equal(t, victim == "container", len(got.Containers) == 0)
		}
	}
}

func TestAFailedStatusOfWhatIsStillThereIsAnError(t *testing.T) {
	for _, victim := range []string{"s1", "c1"} {
		s := &server{beforeStatus: func(_ context.Context, id string) error {
			if id == victim {
				return status.Error(codes.Internal, "shim is dead")
			}
			return nil
		}}
		s.addSandbox("s1", "a", 0, uid("a"))
		s.addContainer("c1", "s1", running, uid("a"))
		_, err := s.start(t, cri.Config{}).Inspect(t.Context(), "a")
		require.ErrorContains(t, err, victim)
		require.Equal(t, codes.Internal, status.Code(err))
	}
}

func TestAHungStatusEndsWithTheContextsError(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := &server{beforeStatus: func(ctx context.Context, _ string) error {
		cancel()
		<-ctx.Done()
		return ctx.Err()
	}}
	s.addSandbox("s1", "a", 0, uid("a"))
	_, err := s.start(t, cri.Config{}).Inspect(ctx, "a")
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorContains(t, err, "status of sandbox s1")
}

func TestABrokenInstanceHidesNoExitOfAnother(t *testing.T) {
	fail := func(context.Context) error { return status.Error(codes.Internal, "shim is dead") }
	hang := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	for name, tc := range map[string]struct {
		victim string
		answer func(context.Context) error
	}{
		"a container's status fails": {"c1", fail},
		"a container's status hangs": {"c1", hang},
		"the sandbox's status fails": {"s1", fail},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &server{beforeStatus: func(ctx context.Context, id string) error {
				if id == tc.victim {
					return tc.answer(ctx)
				}
				return nil
			}}
			s.addSandbox("s1", "a", 0, uid("a"))
			s.addContainer("c1", "s1", running, uid("a"))
			s.addContainer("c2", "s1", running, uid("a"))
			g, err := pleg.New(s.start(t, cri.Config{}), pleg.Config{InspectTimeout: 4 * time.Second})
			require.NoError(t, err)
			require.NoError(t, g.Relist(t.Context()))

			sub := g.Subscribe()
			s.remove("c2")
			s.addContainer("c2", "s1", exited, uid("a"))
			require.NoError(t, g.Relist(t.Context()))
			require.Equal(t, []int{1}, g.Snapshot().Unread)
			event, err := sub.Next(t.Context())
			require.NoError(t, err)
			require.Equal(t, pleg.Event{Type: pleg.ContainerDied, Pod: "a", ID: "c2", Name: "app", Attempt: 2, ExitCode: 137}, event)

			pod, err := g.Get("a")
			require.NoError(t, err)
			require.Equal(t, pleg.StateRunning, pod.Sandboxes[0].State)
			require.Equal(t, pleg.StateRunning, pod.Containers[0].State)
			require.Contains(t, pod.Sandboxes[0].StatusError+pod.Containers[0].StatusError, tc.victim)
			require.Empty(t, pod.Containers[1].StatusError)
			require.Equal(t, "c1", pod.Native.(cri.NativeStatus).Containers[0].GetId())
		})
	}
}
