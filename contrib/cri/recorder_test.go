//go:build linux

package cri

import (
	"context"
	"net"
	"os"
	"path"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	v1 "k8s.io/api/core/v1"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
	"sigs.k8s.io/yaml"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
)

// recorder is a CRI runtime that records requests, and answers by method name.
type recorder struct {
	// answers holds a reply or an error. The default is an empty reply, or an image.
	answers map[string]any
	during  func(ctx context.Context, method string)
	config  NodeConfig
	dir     string
	cgroups fakeCgroups

	mu       sync.Mutex
	methods  []string
	requests map[string]any
}

func (s *recorder) answer(ctx context.Context, request any, info *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
	method := path.Base(info.FullMethod)
	if s.during != nil {
		s.during(ctx, method)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if list, ok := request.(*api.ListContainersRequest); !ok || list.GetFilter().GetState() == nil { // not log rotation's
		s.methods, s.requests[method] = append(s.methods, method), request
	}
	switch answer := s.answers[method].(type) {
	case nil:
		if method == "ImageStatus" {
			return &api.ImageStatusResponse{Image: &api.Image{Id: "image"}}, nil
		}
		return &api.RemoveImageResponse{}, nil // has no fields, so it reads as any empty reply
	case error:
		return nil, answer
	default:
		return answer, nil
	}
}

// open returns a Node on the recorder, which forgets the calls of connecting.
func (s *recorder) open(t *testing.T) *Node {
	dir, err := os.MkdirTemp("", "cri") // t.TempDir can be too long for a socket
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	listener, err := net.Listen("unix", filepath.Join(dir, "cri.sock"))
	require.NoError(t, err)
	if s.dir == "" {
		s.dir, s.requests, s.cgroups.made = dir, map[string]any{}, map[string]*api.LinuxContainerResources{}
	}

	g := grpc.NewServer(grpc.UnaryInterceptor(s.answer))
	api.RegisterRuntimeServiceServer(g, api.UnimplementedRuntimeServiceServer{})
	api.RegisterImageServiceServer(g, api.UnimplementedImageServiceServer{})
	go func() { _ = g.Serve(listener) }()
	t.Cleanup(g.Stop)

	s.config.cgroups = &s.cgroups
	n, err := Open(t.Context(), listener.Addr().String(), s.dir, s.config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = n.Close() })
	s.called()
	return n
}

// called returns the methods called since the last time.
func (s *recorder) called() (methods []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	methods, s.methods = s.methods, nil
	return methods
}

func lastRequest[R any](s *recorder, method string) *R {
	s.mu.Lock()
	defer s.mu.Unlock()
	request, _ := s.requests[method].(*R)
	return request
}

// instanceOf returns the first container of a pod with that spec, which is in YAML.
func instanceOf(t *testing.T, spec string) podrun.Instance[kube.Spec] {
	pod := &v1.Pod{Spec: v1.PodSpec{Containers: []v1.Container{{Name: "app", Image: "app:1"}}}}
	pod.Name, pod.Namespace, pod.UID = "web", "space", "uid"
	require.NoError(t, yaml.UnmarshalStrict([]byte(spec), &pod.Spec))
	return podrun.Instance[kube.Spec]{
		Pod:  podrun.Pod[kube.Spec]{ID: "uid", Sandbox: kube.Spec{Pod: pod}},
		Name: "app", Attempt: 2, Spec: kube.Spec{Container: &pod.Spec.Containers[0]},
		Sandbox: pleg.SandboxStatus{ID: "s1", Attempt: 1},
	}
}

func pullAndStart(ctx context.Context, n *Node, c podrun.Instance[kube.Spec]) error {
	err := n.Pull(ctx, c)
	if err == nil {
		_, err = n.StartContainer(ctx, c)
	}
	return err
}

// sent starts a pod, and returns what the runtime was told.
func (s *recorder) sent(t *testing.T, n *Node, c podrun.Instance[kube.Spec]) (*api.PodSandboxConfig, *api.ContainerConfig) {
	_, err := n.StartSandbox(t.Context(), c.Pod, c.Sandbox.Attempt)
	require.NoError(t, err)
	require.NoError(t, pullAndStart(t.Context(), n, c))
	return lastRequest[api.RunPodSandboxRequest](s, "RunPodSandbox").GetConfig(), lastRequest[api.CreateContainerRequest](s, "CreateContainer").GetConfig()
}

// fakeCgroups keeps the tests away from the machine's.
type fakeCgroups struct {
	made     map[string]*api.LinuxContainerResources // by path
	v2, swap bool
}

func (c *fakeCgroups) create(path string, resources *api.LinuxContainerResources) error {
	c.made[path] = resources
	return nil
}

func (c *fakeCgroups) remove(path string) error {
	delete(c.made, path)
	return nil
}

func (c *fakeCgroups) list(parent string) (names []string, err error) {
	for path := range c.made {
		if filepath.Dir(path) == parent {
			names = append(names, filepath.Base(path))
		}
	}
	return names, nil
}

func (c *fakeCgroups) limitsSwap(string) bool { return c.swap }
func (c *fakeCgroups) unified() bool          { return c.v2 }
