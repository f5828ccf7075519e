package containers_test

import (
	"path"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/contrib/internal/engine"
	"github.com/podrig/podrig/contrib/internal/engine/containers"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
)

// startSandbox returns the cgroup that the runtime was told to use.
func startSandbox(t *testing.T, s *server, e *containers.Engine, sandbox engine.Sandbox) string {
	_, err := e.StartSandbox(t.Context(), sandbox)
	require.NoError(t, err)
	return lastRequest[api.RunPodSandboxRequest](s, "RunPodSandbox").GetConfig().GetLinux().GetCgroupParent()
}

func TestSystemdCgroupsGetASlice(t *testing.T) {
	says := func(d api.CgroupDriver) map[string]any {
		return map[string]any{"RuntimeConfig": &api.RuntimeConfigResponse{Linux: &api.LinuxRuntimeConfiguration{CgroupDriver: d}}}
	}
	shows := func(info map[string]string) map[string]any {
		return map[string]any{"RuntimeConfig": status.Error(codes.Unimplemented, "old"), "Status": &api.StatusResponse{Info: info}}
	}
	const runtimes = `"runtimes": {"a": {"options": {"SystemdCgroup": true}}, "b": {"options": null}}}}`
	for i, tc := range []struct {
		answers map[string]any
		flag    containers.CgroupDriver
		want    string
	}{
		{says(api.CgroupDriver_SYSTEMD), "", "/podrig.slice"},
		{says(api.CgroupDriver_CGROUPFS), "", "/podrig"},
		{says(api.CgroupDriver_SYSTEMD), containers.Cgroupfs, "/podrig"},
		{nil, "", "/podrig"},
		{shows(nil), "", "/podrig"},
		{shows(nil), containers.Systemd, "/podrig.slice"},
		{shows(map[string]string{"config": `{"containerd": {"defaultRuntimeName": "a", ` + runtimes}), "", "/podrig.slice"},
		{shows(map[string]string{"config": `{"containerd": {"defaultRuntimeName": "b", ` + runtimes}), "", "/podrig"},
	} {
		s := &server{answers: tc.answers, config: containers.Config{CgroupDriver: tc.flag}}
		cgroup := startSandbox(t, s, s.start(t), container(v1.Container{}).Sandbox)
		require.Equal(t, tc.want, path.Dir(cgroup), "case %d", i)
		require.Equal(t, path.Ext(tc.want), path.Ext(cgroup), "case %d", i)
	}
}

func TestAPodsCgroupHasItsShareAndGoesWithIt(t *testing.T) {
	s := &server{}
	e := s.start(t)
	sandbox := container(v1.Container{}).Sandbox
	half := v1.Container{Resources: v1.ResourceRequirements{Requests: quantities("cpu", "500m")}}
	sandbox.Pod.Spec.Containers = []v1.Container{half, half, half}
	cgroup := startSandbox(t, s, e, sandbox)
	require.Equal(t, map[string]int64{cgroup: 1536}, s.cgroups.shares)

	require.NoError(t, e.RemovePod(t.Context(), pleg.PodStatus{ID: pleg.PodID(sandbox.Pod.UID)}))
	require.Empty(t, s.cgroups.shares)
}

func TestOnlyTheOwnersCgroupsAreListed(t *testing.T) {
	for _, driver := range []containers.CgroupDriver{containers.Cgroupfs, containers.Systemd} {
		s := &server{config: containers.Config{CgroupDriver: driver}}
		e := s.start(t)
		sandbox := container(v1.Container{}).Sandbox
		sandbox.Pod.UID = "any-text/../at_all"
		cgroup := startSandbox(t, s, e, sandbox)
		s.cgroups.shares[strings.Replace(cgroup, "_", "0_", 1)] = 2 // another agent's

		ids, err := e.PodsWithCgroups()
		require.NoError(t, err)
		require.Equal(t, []pleg.PodID{"any-text/../at_all"}, ids)
	}
}

func TestOnlyCgroupV2KillsAContainerAsAWhole(t *testing.T) {
	for unified, want := range map[bool]map[string]string{true: {"memory.oom.group": "1"}, false: nil} {
		s := &server{cgroups: cgroups{unified: unified}}
		require.NoError(t, s.start(t).StartContainer(t.Context(), container(v1.Container{})))
		require.Equal(t, want, lastRequest[api.CreateContainerRequest](s, "CreateContainer").GetConfig().GetLinux().GetResources().GetUnified())
	}
}

func TestProcessesComeFromTheCgroupAndNotFromTheRuntime(t *testing.T) {
	files := fstest.MapFS{"sys/fs/cgroup/cgroup.controllers": {Data: []byte("memory pids\n")}}
	s := &server{}
	s.config.Host.FS = files
	e := s.start(t)
	cgroup := startSandbox(t, s, e, container(v1.Container{}).Sandbox)
	files["sys/fs/cgroup"+cgroup+"/pids.current"] = &fstest.MapFile{Data: []byte("7\n")}
	s.called()

	usage, err := e.Usage(t.Context(), eviction.PIDs, []eviction.Pod{{ID: "uid"}, {ID: "not started"}})
	require.NoError(t, err)
	require.Equal(t, map[string]eviction.Usage{"uid": {Processes: 7}, "not started": {}}, usage)
	require.Empty(t, s.called())
}

func TestLayersAreListedByPod(t *testing.T) {
	stats := func(pod, name string) *api.ContainerStats {
		return &api.ContainerStats{
			Attributes:    &api.ContainerAttributes{Metadata: &api.ContainerMetadata{Name: name}, Labels: map[string]string{cri.PodUIDLabel: pod}},
			WritableLayer: &api.FilesystemUsage{UsedBytes: &api.UInt64Value{Value: 100}, InodesUsed: &api.UInt64Value{Value: 1}},
		}
	}
	s := &server{answers: map[string]any{"ListContainerStats": &api.ListContainerStatsResponse{
		Stats: []*api.ContainerStats{stats("a", "app"), stats("a", "proxy"), stats("done", "app")},
	}}}
	layers, err := s.start(t).Layers(t.Context())
	require.NoError(t, err)
	used := eviction.DiskUsage{Bytes: 100, Inodes: 1}
	app, proxy := engine.Layer{Container: "app", DiskUsage: used}, engine.Layer{Container: "proxy", DiskUsage: used}
	require.Equal(t, map[pleg.PodID][]engine.Layer{"a": {app, proxy}, "done": {app}}, layers)
	require.Equal(t, map[string]string{containers.OwnerLabel: "me"},
		lastRequest[api.ListContainerStatsRequest](s, "ListContainerStats").GetFilter().GetLabelSelector())
}

func TestImageFS(t *testing.T) {
	at := func(path string) []*api.FilesystemUsage {
		return []*api.FilesystemUsage{{FsId: &api.FilesystemIdentifier{Mountpoint: path}}}
	}
	for reply, want := range map[*api.ImageFsInfoResponse]engine.ImageFS{
		{}:                           {},
		{ImageFilesystems: at("/i")}: {Path: "/i"},
		{ImageFilesystems: at("/i"), ContainerFilesystems: at("/i")}: {Path: "/i"},
		{ImageFilesystems: at("/i"), ContainerFilesystems: at("/c")}: {Path: "/i", LayersElsewhere: true},
	} {
		require.Equal(t, want, (&server{answers: map[string]any{"ImageFsInfo": reply}}).start(t).ImageFS())
	}
}
