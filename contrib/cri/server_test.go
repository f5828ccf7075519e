package cri_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/pleg"
)

type eventStream = grpc.ServerStreamingServer[api.ContainerEventResponse]

// server is a CRI runtime that reads from two slices. Its funcs are optional,
// and set before it serves.
type server struct {
	api.UnimplementedRuntimeServiceServer

	streamsLists bool
	afterBatch   func() error
	beforeStatus func(ctx context.Context, id string) error
	events       func(eventStream) error

	mu         sync.Mutex
	sandboxes  []*api.PodSandbox
	containers []*api.Container
	calls      map[string]int
}

// socketPath is shorter than t.TempDir's, which can exceed a socket's limit.
func socketPath(t *testing.T, name string) string {
	dir, err := os.MkdirTemp("", "cri")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, name)
}

func serve(t *testing.T, path string, service api.RuntimeServiceServer) (stop func()) {
	listener, err := net.Listen("unix", path)
	require.NoError(t, err)
	s := grpc.NewServer()
	api.RegisterRuntimeServiceServer(s, service)
	go func() { _ = s.Serve(listener) }()
	t.Cleanup(s.Stop)
	return s.Stop
}

func connect(t *testing.T, path string, cfg cri.Config) *cri.Runtime {
	conn, err := cri.Dial(t.Context(), "unix://"+path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	rt, err := cri.New(conn, cfg)
	require.NoError(t, err)
	return rt
}

func (s *server) start(t *testing.T, cfg cri.Config) *cri.Runtime {
	path := socketPath(t, "cri.sock")
	serve(t, path, s)
	return connect(t, path, cfg)
}

func uid(pod pleg.PodID) map[string]string { return map[string]string{cri.PodUIDLabel: string(pod)} }

func (s *server) addSandbox(id string, pod pleg.PodID, attempt uint32, labels map[string]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sandboxes = append(s.sandboxes, &api.PodSandbox{
		Id: id, Labels: labels, CreatedAt: 1000 - int64(attempt),
		Metadata: &api.PodSandboxMetadata{Uid: string(pod), Name: "name", Namespace: "space", Attempt: attempt},
	})
}

func (s *server) addContainer(id, sandbox string, state api.ContainerState, labels map[string]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.containers = append(s.containers, &api.Container{
		Id: id, PodSandboxId: sandbox, State: state, Labels: labels, Metadata: &api.ContainerMetadata{Name: "app", Attempt: 2},
	})
}

func (s *server) remove(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sandboxes = slices.DeleteFunc(s.sandboxes, func(s *api.PodSandbox) bool { return s.GetId() == id })
	s.containers = slices.DeleteFunc(s.containers, func(c *api.Container) bool { return c.GetId() == id })
}

func (s *server) count(method string, add int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls == nil {
		s.calls = map[string]int{}
	}
	s.calls[method] += add
	return s.calls[method]
}

func matches(want, id string, selector, labels map[string]string) bool {
	for key, value := range selector {
		if labels[key] != value {
			return false
		}
	}
	return want == "" || want == id
}

func (s *server) findSandboxes(f *api.PodSandboxFilter) []*api.PodSandbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.sandboxes), func(s *api.PodSandbox) bool {
		return !matches(f.GetId(), s.GetId(), f.GetLabelSelector(), s.GetLabels())
	})
}

func (s *server) findContainers(f *api.ContainerFilter) []*api.Container {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.containers), func(c *api.Container) bool {
		return !matches(f.GetId(), c.GetId(), f.GetLabelSelector(), c.GetLabels()) ||
			!matches(f.GetPodSandboxId(), c.GetPodSandboxId(), nil, nil)
	})
}

func (*server) Version(context.Context, *api.VersionRequest) (*api.VersionResponse, error) {
	return &api.VersionResponse{}, nil
}

func (s *server) ListPodSandbox(_ context.Context, r *api.ListPodSandboxRequest) (*api.ListPodSandboxResponse, error) {
	s.count("unary", 1)
	return &api.ListPodSandboxResponse{Items: s.findSandboxes(r.GetFilter())}, nil
}

func (s *server) ListContainers(_ context.Context, r *api.ListContainersRequest) (*api.ListContainersResponse, error) {
	s.count("unary", 1)
	return &api.ListContainersResponse{Containers: s.findContainers(r.GetFilter())}, nil
}

func (s *server) StreamPodSandboxes(r *api.StreamPodSandboxesRequest, out grpc.ServerStreamingServer[api.StreamPodSandboxesResponse]) error {
	return sendBatches(s, s.findSandboxes(r.GetFilter()), func(batch []*api.PodSandbox) error {
		return out.Send(&api.StreamPodSandboxesResponse{PodSandboxes: batch})
	})
}

func (s *server) StreamContainers(r *api.StreamContainersRequest, out grpc.ServerStreamingServer[api.StreamContainersResponse]) error {
	return sendBatches(s, s.findContainers(r.GetFilter()), func(batch []*api.Container) error {
		return out.Send(&api.StreamContainersResponse{Containers: batch})
	})
}

func sendBatches[T any](s *server, items []T, send func([]T) error) error {
	s.count("streamed", 1)
	if !s.streamsLists {
		return status.Error(codes.Unimplemented, "no streamed lists")
	}
	for batch := range slices.Chunk(items, 2) {
		err := send(batch)
		if err == nil && s.afterBatch != nil {
			err = s.afterBatch()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *server) checkStatus(ctx context.Context, id string) error {
	if s.beforeStatus == nil {
		return nil
	}
	return s.beforeStatus(ctx, id)
}

func (s *server) PodSandboxStatus(ctx context.Context, r *api.PodSandboxStatusRequest) (*api.PodSandboxStatusResponse, error) {
	if err := s.checkStatus(ctx, r.GetPodSandboxId()); err != nil {
		return nil, err
	}
	if all := s.findSandboxes(&api.PodSandboxFilter{Id: r.GetPodSandboxId()}); len(all) > 0 {
		found := all[0]
		return &api.PodSandboxStatusResponse{Status: &api.PodSandboxStatus{
			Id: found.GetId(), Metadata: found.GetMetadata(), State: found.GetState(),
			Network: &api.PodSandboxNetworkStatus{Ip: "v4-" + found.GetId(), AdditionalIps: []*api.PodIP{{Ip: "v6-" + found.GetId()}}},
		}}, nil
	}
	return nil, status.Error(codes.NotFound, "no such sandbox")
}

func (s *server) ContainerStatus(ctx context.Context, r *api.ContainerStatusRequest) (*api.ContainerStatusResponse, error) {
	if err := s.checkStatus(ctx, r.GetContainerId()); err != nil {
		return nil, err
	}
	if all := s.findContainers(&api.ContainerFilter{Id: r.GetContainerId()}); len(all) > 0 {
		found := all[0]
		full := &api.ContainerStatus{Id: found.GetId(), State: found.GetState(), Image: &api.ImageSpec{Image: "image"}, CreatedAt: 1, StartedAt: 2}
		if found.GetState() == api.ContainerState_CONTAINER_EXITED {
			full.FinishedAt, full.ExitCode, full.Reason, full.Message = 3, 137, "OOMKilled", "too large"
		}
		return &api.ContainerStatusResponse{Status: full}, nil
	}
	return nil, status.Error(codes.NotFound, "no such container")
}

func (s *server) GetContainerEvents(_ *api.GetEventsRequest, out eventStream) error {
	s.count("events", 1)
	if s.events == nil {
		return status.Error(codes.Unimplemented, "no events")
	}
	return s.events(out)
}
