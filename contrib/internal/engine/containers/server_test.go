package containers_test

import (
	"context"
	"net"
	"os"
	"path"
	"path/filepath"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/internal/engine/containers"
)

// server is a CRI runtime that records requests, and answers by method name.
type server struct {
	// answers holds a reply or an error. The default is an empty reply.
	answers map[string]any
	during  func(ctx context.Context, method string)
	config  containers.Config
	cgroups cgroups

	mu       sync.Mutex
	methods  []string
	requests map[string]any
}

func (s *server) answer(ctx context.Context, request any, info *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
	method := path.Base(info.FullMethod)
	if s.during != nil {
		s.during(ctx, method)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.methods, s.requests[method] = append(s.methods, method), request
	switch answer := s.answers[method].(type) {
	case nil:
		return &api.RemoveImageResponse{}, nil // has no fields, so it reads as any empty reply
	case error:
		return nil, answer
	default:
		return answer, nil
	}
}

// start returns an Engine on the server, which forgets the calls of connecting.
func (s *server) start(t *testing.T) *containers.Engine {
	dir, err := os.MkdirTemp("", "cri") // t.TempDir can be too long for a socket
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	listener, err := net.Listen("unix", filepath.Join(dir, "cri.sock"))
	require.NoError(t, err)

	s.requests = map[string]any{}
	g := grpc.NewServer(grpc.UnaryInterceptor(s.answer))
	api.RegisterRuntimeServiceServer(g, api.UnimplementedRuntimeServiceServer{})
	api.RegisterImageServiceServer(g, api.UnimplementedImageServiceServer{})
	go func() { _ = g.Serve(listener) }()
	t.Cleanup(g.Stop)

	cfg := s.config
	cfg.Endpoint = "unix://" + listener.Addr().String()
	cfg.Owner = "me"
	s.cgroups.shares = map[string]int64{}
	cfg.Cgroups = &s.cgroups
	if cfg.Host.FS == nil {
		cfg.Host.FS = fstest.MapFS{}
	}
	e, err := containers.New(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, e.Close()) })
	s.called()
	return e
}

// called returns the methods called since the last time.
func (s *server) called() (methods []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	methods, s.methods = s.methods, nil
	return methods
}

func lastRequest[R any](s *server, method string) *R {
	s.mu.Lock()
	defer s.mu.Unlock()
	request, _ := s.requests[method].(*R)
	return request
}

// cgroups keeps the tests away from the machine's.
type cgroups struct {
	shares  map[string]int64 // by path
	unified bool
}

func (c *cgroups) Create(path string, cpuShares int64) error {
	c.shares[path] = cpuShares
	return nil
}

func (c *cgroups) Remove(path string) error {
	delete(c.shares, path)
	return nil
}

func (c *cgroups) List(parent string) (names []string, err error) {
	for path := range c.shares {
		if filepath.Dir(path) == parent {
			names = append(names, filepath.Base(path))
		}
	}
	return names, nil
}

func (c *cgroups) Unified() bool { return c.unified }
