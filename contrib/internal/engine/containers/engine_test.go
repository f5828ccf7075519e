package containers_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/contrib/internal/engine"
	"github.com/podrig/podrig/contrib/internal/engine/containers"
)

func container(spec v1.Container) engine.Container {
	pod := &v1.Pod{}
	pod.Name, pod.Namespace, pod.UID = "web", "space", "uid"
	pod.Labels = map[string]string{containers.OwnerLabel: "another"}
	return engine.Container{Sandbox: engine.Sandbox{Pod: pod, Attempt: 1}, SandboxID: "s1", Spec: spec, Attempt: 2}
}

func quantities(pairs ...string) v1.ResourceList {
	list := v1.ResourceList{}
	for i := 0; i < len(pairs); i += 2 {
		list[v1.ResourceName(pairs[i])] = resource.MustParse(pairs[i+1])
	}
	return list
}

func TestImagePullPolicy(t *testing.T) {
	const digest = "@sha256:0123"
	for _, tc := range []struct {
		image   string
		policy  v1.PullPolicy
		present bool
		want    string // the image that is run
	}{
		{"app:1", v1.PullAlways, true, "pulled"},
		{"app", v1.PullIfNotPresent, true, "present"},
		{"app", v1.PullIfNotPresent, false, "pulled"},
		{"app", v1.PullNever, true, "present"},
		{"app", "", true, "pulled"},
		{"app:latest", "", true, "pulled"},
		{"localhost:5000/app", "", true, "pulled"},
		{"app:latest" + digest, "", true, "pulled"},
		{"app" + digest, "", true, "present"},
		{"localhost:5000/app:1", "", true, "present"},
	} {
		s := &server{answers: map[string]any{"PullImage": &api.PullImageResponse{ImageRef: "pulled"}}}
		if tc.present {
			s.answers["ImageStatus"] = &api.ImageStatusResponse{Image: &api.Image{Id: "present"}}
		}
		require.NoError(t, s.start(t).StartContainer(t.Context(), container(v1.Container{Image: tc.image, ImagePullPolicy: tc.policy})))
		require.Equal(t, tc.want, lastRequest[api.CreateContainerRequest](s, "CreateContainer").GetConfig().GetImage().GetImage(), "%+v", tc)
	}
}

func TestAFailedStartHasAKubeletsReason(t *testing.T) {
	for reason, tc := range map[string]struct {
		lastCall string
		policy   v1.PullPolicy
	}{
		"ErrImageNeverPull":    {"ImageStatus", v1.PullNever},
		"ImageInspectError":    {lastCall: "ImageStatus"},
		"ErrImagePull":         {lastCall: "PullImage"},
		"CreateContainerError": {lastCall: "CreateContainer"},
		"RunContainerError":    {lastCall: "StartContainer"},
	} {
		s := &server{}
		if tc.policy == "" {
			s.answers = map[string]any{tc.lastCall: status.Error(codes.Internal, "no")}
		}
		var failed *engine.StartError
		require.ErrorAs(t, s.start(t).StartContainer(t.Context(), container(v1.Container{Image: "app:1", ImagePullPolicy: tc.policy})), &failed)
		require.Equal(t, reason, failed.Reason)
		calls := s.called()
		require.Equal(t, tc.lastCall, calls[len(calls)-1])
	}
}

func TestResources(t *testing.T) {
	s := &server{}
	e := s.start(t)
	for _, tc := range []struct {
		requests, limits      v1.ResourceList
		shares, quota, memory int64
	}{
		{nil, nil, 2, 0, 0},
		{quantities("cpu", "250m", "memory", "1Gi"), nil, 256, 0, 0},
		{nil, quantities("cpu", "2", "memory", "64Mi"), 2048, 200_000, 64 << 20},
		{quantities("cpu", "0"), quantities("cpu", "1m"), 2, 1000, 0},
		{quantities("cpu", "1000"), nil, 262_144, 0, 0},
	} {
		c := container(v1.Container{Resources: v1.ResourceRequirements{Requests: tc.requests, Limits: tc.limits}})
		c.OOMScoreAdj = 999
		require.NoError(t, e.StartContainer(t.Context(), c))
		got := lastRequest[api.CreateContainerRequest](s, "CreateContainer").GetConfig().GetLinux().GetResources()
		require.Equal(t, []int64{tc.shares, tc.quota, tc.memory, 999},
			[]int64{got.GetCpuShares(), got.GetCpuQuota(), got.GetMemoryLimitInBytes(), got.GetOomScoreAdj()})
	}
}

func TestAllThatIsMadeHasTheOwnersLabel(t *testing.T) {
	s := &server{}
	e, c := s.start(t), container(v1.Container{Name: "app"})
	_, err := e.StartSandbox(t.Context(), c.Sandbox)
	require.NoError(t, err)
	require.NoError(t, e.StartContainer(t.Context(), c))

	want := map[string]string{containers.OwnerLabel: "me", cri.PodUIDLabel: "uid"}
	require.Subset(t, lastRequest[api.RunPodSandboxRequest](s, "RunPodSandbox").GetConfig().GetLabels(), want)
	require.Subset(t, lastRequest[api.CreateContainerRequest](s, "CreateContainer").GetConfig().GetLabels(), want)
}

func TestAStartThatHasBegunOutlastsItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := &server{during: func(_ context.Context, method string) {
		if method == "CreateContainer" {
			cancel()
		}
	}}
	e, c := s.start(t), container(v1.Container{})
	require.NoError(t, e.StartContainer(ctx, c))
	require.Equal(t, []string{"PullImage", "CreateContainer", "StartContainer"}, s.called())

	_, err := e.StartSandbox(ctx, c.Sandbox)
	require.Error(t, err)
	require.Empty(t, s.called(), "nothing new begins")
}

func TestGraceIsRoundedUp(t *testing.T) {
	s := &server{}
	e := s.start(t)
	for grace, want := range map[time.Duration]int64{-time.Second: 0, 0: 0, time.Millisecond: 1, 30 * time.Second: 30, 1<<63 - 1: 1<<31 - 1} {
		require.NoError(t, e.StopContainer(t.Context(), "c", grace))
		require.Equal(t, want, lastRequest[api.StopContainerRequest](s, "StopContainer").GetTimeout())
	}
}

func TestOnlyWhatIsGoneIsNoError(t *testing.T) {
	for _, code := range []codes.Code{codes.NotFound, codes.Unavailable} {
		err := status.Error(code, "no")
		e := (&server{answers: map[string]any{"StopContainer": err, "RemoveContainer": err, "StopPodSandbox": err, "RemovePodSandbox": err}}).start(t)
		for _, got := range []error{e.StopContainer(t.Context(), "c", 0), e.RemoveContainer(t.Context(), "c"), e.RemoveSandbox(t.Context(), "s")} {
			require.Equal(t, code == codes.NotFound, got == nil)
		}
	}
}

func TestCheckNamesEachFieldItRefuses(t *testing.T) {
	var e containers.Engine
	good := v1.Container{Image: "app", Ports: []v1.ContainerPort{{ContainerPort: 80, HostPort: 80}}, Resources: v1.ResourceRequirements{
		Limits: quantities("cpu", "1", "memory", "1Gi", "ephemeral-storage", "1Gi"), Requests: quantities("ephemeral-storage", "1Gi"),
	}}
	require.NoError(t, e.Check(&v1.Pod{Spec: v1.PodSpec{HostNetwork: true, Containers: []v1.Container{good}}}))

	err := e.Check(&v1.Pod{Spec: v1.PodSpec{InitContainers: []v1.Container{{}}, Containers: []v1.Container{good, {
		Image: "app ", ImagePullPolicy: "always", WorkingDir: "here", Ports: []v1.ContainerPort{{ContainerPort: 80, HostPort: 81}},
		Resources: v1.ResourceRequirements{Limits: quantities("hugepages-1Gi", "1Gi"), Requests: quantities("hugepages-2Mi", "2Mi")},
	}}}})
	require.ErrorContains(t, err, "spec.hostNetwork")
	require.ErrorContains(t, err, "spec.initContainers[0].image")
	for _, field := range []string{
		"image ", "imagePullPolicy", "workingDir", "ports[0].hostPort", "resources.limits.hugepages-1Gi", "resources.requests.hugepages-2Mi",
	} {
		require.ErrorContains(t, err, "spec.containers[1]."+field)
	}
}
