//go:build linux

package cri

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
)

// Running pods are found again by these, so they are the first release's for good.
func TestAStartMakesFourCallsWithTheReleasedNames(t *testing.T) {
	s := &recorder{}
	n, c := s.open(t), instanceOf(t, "")
	c.Pod.Sandbox.Pod.Labels = map[string]string{ownerLabel: "another", "app": "web"}
	sandbox, container := s.sent(t, n, c)
	require.Equal(t, []string{"RunPodSandbox", "ImageStatus", "CreateContainer", "StartContainer"}, s.called())

	hash := func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))[:16] }
	want := map[string]string{"podrig.owner": hash(s.dir), "io.kubernetes.pod.uid": "uid"}
	require.Subset(t, sandbox.GetLabels(), want)
	require.Subset(t, container.GetLabels(), want)
	require.Equal(t, "web", sandbox.GetLabels()["app"])
	require.Equal(t, "/podrig/pod"+hash(hash(s.dir))+"_756964", sandbox.GetLinux().GetCgroupParent())
	require.Equal(t, s.dir+"/pods/pod-uid/logs/app/2.log", path.Join(sandbox.GetLogDirectory(), container.GetLogPath()))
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
		flag    CgroupDriver
		want    string
	}{
		{says(api.CgroupDriver_SYSTEMD), "", "/podrig.slice"},
		{says(api.CgroupDriver_CGROUPFS), "", "/podrig"},
		{says(api.CgroupDriver_SYSTEMD), DriverCgroupfs, "/podrig"},
		{nil, "", "/podrig"},
		{shows(nil), "", "/podrig"},
		{shows(nil), DriverSystemd, "/podrig.slice"},
		{shows(map[string]string{"config": `{"containerd": {"defaultRuntimeName": "a", ` + runtimes}), "", "/podrig.slice"},
		{shows(map[string]string{"config": `{"containerd": {"defaultRuntimeName": "b", ` + runtimes}), "", "/podrig"},
	} {
		s := &recorder{answers: tc.answers, config: NodeConfig{CgroupDriver: tc.flag}}
		sandbox, _ := s.sent(t, s.open(t), instanceOf(t, ""))
		cgroup := sandbox.GetLinux().GetCgroupParent()
		require.Equal(t, tc.want, path.Dir(cgroup), "case %d", i)
		require.Equal(t, path.Ext(tc.want), path.Ext(cgroup), "case %d", i)
	}
}

func TestWhatAnEarlierRunLeftIsListedUntilItIsRemoved(t *testing.T) {
	for _, driver := range []CgroupDriver{DriverCgroupfs, DriverSystemd} {
		s := &recorder{config: NodeConfig{CgroupDriver: driver}}
		first := s.open(t)
		others := strings.Replace(first.podCgroup("uid"), "_", "0_", 1)
		s.cgroups.made[others], s.cgroups.made[first.podCgroup("any-text/../at_all")] = nil, nil
		require.NoError(t, first.state.Pod("folder").Create())
		require.NoError(t, first.Close())

		n := s.open(t)
		pods, err := n.List(t.Context())
		require.NoError(t, err)
		require.ElementsMatch(t, []pleg.Pod{{ID: "any-text/../at_all"}, {ID: "folder"}}, pods)
		for _, pod := range pods {
			require.NoError(t, n.RemovePod(t.Context(), pod.ID))
		}
		pods, err = n.List(t.Context())
		require.NoError(t, err)
		require.Empty(t, pods)
		require.Equal(t, map[string]*api.LinuxContainerResources{others: nil}, s.cgroups.made)
		require.NoDirExists(t, n.state.Pod("folder").Path())
	}
}

func TestAFailedStartHasAKubeletsReason(t *testing.T) {
	no := status.Error(codes.Internal, strings.Repeat("no", 1<<20))
	for reason, tc := range map[string]struct {
		container, method string
		answer            any
	}{
		"InvalidImageName":           {container: "image: App"},
		"ErrImageNeverPull":          {"image: app, imagePullPolicy: Never", "ImageStatus", &api.ImageStatusResponse{}},
		"ImageInspectError":          {"image: app", "ImageStatus", no},
		"ErrImagePull":               {"image: app, imagePullPolicy: Always", "PullImage", no},
		"CreateContainerConfigError": {container: "image: app, securityContext: {runAsNonRoot: true}"},
		"CreateContainerError":       {"image: app", "CreateContainer", no},
		"RunContainerError":          {"image: app", "StartContainer", no},
	} {
		n := (&recorder{answers: map[string]any{tc.method: tc.answer}}).open(t)
		var failed *podrun.StartError
		require.ErrorAs(t, pullAndStart(t.Context(), n, instanceOf(t, "containers: [{name: app, "+tc.container+"}]")), &failed)
		require.Equal(t, reason, failed.Reason)
		require.Less(t, len(failed.Error()), 5000)
		require.Empty(t, n.heldImages())
	}
}

func TestResources(t *testing.T) {
	s := &recorder{cgroups: fakeCgroups{v2: true, swap: true}}
	n := s.open(t)
	for resources, want := range map[string][]int64{ // shares, quota, memory
		"{}":                                   {2, 0, 0},
		"{requests: {cpu: 250m, memory: 1Gi}}": {256, 0, 0},
		"{requests: {cpu: 2}, limits: {cpu: 2, memory: 64Mi}}": {2048, 200_000, 64 << 20},
		"{requests: {cpu: 0}, limits: {cpu: 1m}}":              {2, 1000, 0},
		"{requests: {cpu: 1000}}":                              {262_144, 0, 0},
	} {
		_, container := s.sent(t, n, instanceOf(t, "containers: [{name: app, image: app, resources: "+resources+"}]"))
		got := container.GetLinux().GetResources()
		require.Equal(t, want, []int64{got.GetCpuShares(), got.GetCpuQuota(), got.GetMemoryLimitInBytes()})
		require.Equal(t, want[0], s.cgroups.made[n.podCgroup("uid")].GetCpuShares())
		require.Equal(t, want[2], got.GetMemorySwapLimitInBytes())
		require.Equal(t, map[string]string{"memory.oom.group": "1", "memory.swap.max": "0"}, got.GetUnified())
	}

	s.cgroups.v2, s.cgroups.swap = false, false
	_, container := s.sent(t, n, instanceOf(t, "resources: {limits: {memory: 1Mi}}"))
	require.Empty(t, container.GetLinux().GetResources().GetUnified())
	require.Zero(t, container.GetLinux().GetResources().GetMemorySwapLimitInBytes())
	require.EqualValues(t, 1<<20, s.cgroups.made[n.podCgroup("uid")].GetMemoryLimitInBytes())
}

func TestDNS(t *testing.T) {
	file := filepath.Join(t.TempDir(), "resolv.conf")
	text := "\uFEFFnameserver 192.0.2.1 # first\r\n; nameserver 192.0.2.9\r\nsearch old\r\n  search lan .\r\noptions ndots:1 edns0\r\n"
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	s := &recorder{config: NodeConfig{ResolvConf: file, ClusterDNS: []string{"192.0.2.53"}, ClusterDomain: "c"}}
	n := s.open(t)
	const nodes, clusters = "[192.0.2.1] [lan] [ndots:1 edns0]", "[192.0.2.53] [space.svc.c svc.c c lan] [ndots:5]"
	const own = "dnsConfig: {nameservers: [192.0.2.1, 192.0.2.2], searches: [own], options: [{name: ndots, value: '2'}]}"
	for spec, want := range map[string]string{
		"{dnsPolicy: Default}":                                    nodes,
		"{dnsPolicy: ClusterFirst, hostNetwork: true}":            nodes,
		"{dnsPolicy: ClusterFirst}":                               clusters,
		"{dnsPolicy: ClusterFirstWithHostNet, hostNetwork: true}": clusters,
		"{dnsPolicy: Default, " + own + "}":                       "[192.0.2.1 192.0.2.2] [lan own] [edns0 ndots:2]",
		"{dnsPolicy: None, " + own + "}":                          "[192.0.2.1 192.0.2.2] [own] [ndots:2]",
	} {
		sandbox, _ := s.sent(t, n, instanceOf(t, spec))
		dns := sandbox.GetDnsConfig()
		require.Equal(t, want, fmt.Sprint(dns.GetServers(), dns.GetSearches(), dns.GetOptions()), spec)
	}

	require.NoError(t, os.Truncate(file, 6<<30))
	_, err := n.StartSandbox(t.Context(), instanceOf(t, "").Pod, 0)
	require.ErrorContains(t, err, "the limit is 1 MiB")
}

func TestAStartThatHasBegunOutlastsItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := &recorder{during: func(_ context.Context, method string) {
		if method == "CreateContainer" {
			cancel()
		}
	}}
	n, c := s.open(t), instanceOf(t, "")
	require.NoError(t, pullAndStart(ctx, n, c))
	require.Equal(t, []string{"ImageStatus", "CreateContainer", "StartContainer"}, s.called())

	_, err := n.StartSandbox(ctx, c.Pod, 0)
	require.Error(t, err)
	require.Empty(t, s.called(), "nothing new begins")
}

func TestGraceIsRoundedUp(t *testing.T) {
	s := &recorder{}
	n := s.open(t)
	for grace, want := range map[time.Duration]int64{-time.Second: 0, 0: 0, time.Millisecond: 1, 30 * time.Second: 30, 1<<63 - 1: 1<<31 - 1} {
		require.NoError(t, n.Stop(t.Context(), "c", grace))
		require.Equal(t, want, lastRequest[api.StopContainerRequest](s, "StopContainer").GetTimeout())
	}
}

// A runtime may send SIGTERM for each call that has a timeout.
func TestAShorterGraceKillsWithNoSecondSIGTERM(t *testing.T) {
	first, giveUp := context.WithCancel(t.Context())
	var calls atomic.Int32
	s := &recorder{during: func(ctx context.Context, method string) {
		if method == "StopContainer" && calls.Add(1) == 1 {
			giveUp()
			<-ctx.Done() // the container ignores the signal
		}
	}}
	n := s.open(t)
	require.ErrorIs(t, n.Stop(first, "c", time.Hour), context.Canceled)

	require.NoError(t, n.Stop(t.Context(), "c", time.Millisecond))
	require.EqualValues(t, 2, calls.Load())
	require.Zero(t, lastRequest[api.StopContainerRequest](s, "StopContainer").GetTimeout())
}

func TestOnlyWhatIsGoneIsNoError(t *testing.T) {
	for _, code := range []codes.Code{codes.NotFound, codes.Unavailable} {
		err := status.Error(code, "no")
		n := (&recorder{answers: map[string]any{
			"ListContainers": &api.ListContainersResponse{Containers: []*api.Container{{Id: "c"}}},
			"StopContainer":  err, "RemoveContainer": err, "StopPodSandbox": err, "RemovePodSandbox": err,
		}}).open(t)
		ctx := t.Context()
		for _, got := range []error{n.Stop(ctx, "c", 0), n.Remove(ctx, "c"), n.StopSandbox(ctx, "s"), n.RemoveSandbox(ctx, "s"), n.RemovePod(ctx, "p")} {
			require.Equal(t, code == codes.NotFound, got == nil)
		}
	}
}

func TestAStoppedSandboxIsAwaitedInTheList(t *testing.T) {
	s := &recorder{answers: map[string]any{"ListPodSandbox": &api.ListPodSandboxResponse{Items: []*api.PodSandbox{{Id: "s1"}}}}}
	var lists atomic.Int32
	s.during = func(_ context.Context, method string) {
		if method == "ListPodSandbox" && lists.Add(1) == 3 {
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.answers, method)
		}
	}
	require.NoError(t, s.open(t).StopSandbox(t.Context(), "s1"))
	require.EqualValues(t, 3, lists.Load())
}

func TestExecReadsCRIOsTimeout(t *testing.T) {
	timedOut := &api.ExecSyncResponse{ExitCode: -1, Stderr: []byte("command timed out")}
	_, err := (&recorder{answers: map[string]any{"ExecSync": timedOut}}).open(t).ExecContainer(t.Context(), "c", []string{"true"}, time.Hour)
	require.ErrorIs(t, err, podrun.ErrExecTimeout)
}

// The runtime would kill the command. A kubelet leaves it the two seconds until its container is killed.
func TestAHookThatIsGivenUpRunsOn(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	calls := make(chan context.Context, 1)
	n := (&recorder{during: func(call context.Context, method string) {
		if method == "ExecSync" {
			calls <- call
			cancel()
			<-call.Done()
		}
	}}).open(t)
	_, err := n.ExecContainer(ctx, "c", []string{"sleep", "600"}, 0)
	require.ErrorIs(t, err, context.Canceled)
	_, err = n.List(t.Context()) // it would come after a cancellation
	require.NoError(t, err)
	call := <-calls
	require.NoError(t, call.Err())
	require.NoError(t, n.Close())
	<-call.Done()
}

func TestValidateNamesEachFieldItRefuses(t *testing.T) {
	n := (&recorder{}).open(t)
	require.NoError(t, n.Validate(instanceOf(t, "").Pod))
	require.ErrorContains(t, n.Validate(podrun.Pod[kube.Spec]{ID: "uid"}), "package kube")

	faults := n.CheckPod(instanceOf(t, `
hostUsers: false
hostNetwork: true
runtimeClassName: gvisor
imagePullSecrets: [{name: login}]
securityContext:
  supplementalGroupsPolicy: Strict
  sysctls: [{name: kernel.shm_rmid_forced}, {name: net.ipv4.tcp_syncookies}, {name: vm.swappiness}]
volumes: [{name: a, secret: {}}, {name: b, emptyDir: {medium: HugePages}}]
initContainers: [{name: init}]
containers:
- image: "app "
  workingDir: here
  volumeDevices: [{name: a}]
  volumeMounts: [{name: a, recursiveReadOnly: Enabled}]
  resources: {limits: {hugepages-2Mi: 2Mi, example.com/gpu: 1}}
  securityContext:
    procMount: Unmasked
    capabilities: {drop: [CAP_NET_RAW, NET_RAWW]}
    seccompProfile: {type: Localhost, localhostProfile: ../x}
`).Pod.Sandbox.Pod)
	var fields []string
	for _, fault := range faults {
		fields = append(fields, strings.TrimPrefix(strings.TrimPrefix(fault.Field, "spec."), "containers[0]."))
	}
	require.ElementsMatch(t, strings.Fields(`hostUsers runtimeClassName imagePullSecrets securityContext.supplementalGroupsPolicy
		securityContext.sysctls[1] securityContext.sysctls[2] volumes[0] volumes[1].emptyDir.medium initContainers[0].image
		image workingDir volumeDevices volumeMounts[0].recursiveReadOnly resources.limits[hugepages-2Mi] securityContext.procMount
		securityContext.capabilities.drop[1] securityContext.seccompProfile.localhostProfile`), fields)
}

func TestAPulledImageIsOwnedOnlyWithItsOwnTags(t *testing.T) {
	n := (&recorder{}).open(t)
	image := func(id string, tags ...string) *api.Image { return &api.Image{Id: id, RepoTags: tags} }
	n.notePull(image("renamed", "old", "new"), []*api.Image{image("renamed", "old")}, &v1.Pod{}, nil)
	n.notePull(image("moved", "latest"), []*api.Image{image("preloaded", "latest")}, &v1.Pod{}, nil)
	n.notePull(image("ours", "a"), nil, &v1.Pod{}, nil)
	n.notePull(image("ours", "a", "b"), []*api.Image{image("ours", "a")}, &v1.Pod{}, nil)
	for candidate, want := range map[*api.Image]bool{
		image("renamed"): false, image("preloaded"): false, image("moved", "latest"): false, image("moved"): true,
		image("ours", "a", "b"): true, image("ours", "a", "theirs"): false,
	} {
		require.Equal(t, want, n.pulled.owns(candidate), "%v", candidate)
	}
}

func TestAFolderWithPodsCannotBeMoved(t *testing.T) {
	s := &recorder{}
	n := s.open(t)
	s.sent(t, n, instanceOf(t, ""))
	require.NoError(t, n.Close())
	moved := t.TempDir()
	for _, name := range []string{"pods", "runtime"} {
		require.NoError(t, os.Rename(filepath.Join(s.dir, name), filepath.Join(moved, name)))
	}
	_, err := Open(t.Context(), filepath.Join(s.dir, "cri.sock"), moved, s.config)
	require.ErrorContains(t, err, "were run as containers, started from "+s.dir+", and would now run a second time")
}

func TestADamagedRecordOpensNoPrivateImage(t *testing.T) {
	for _, file := range []string{"pulled.json", "pulling.json"} {
		s := &recorder{}
		require.NoError(t, s.open(t).Close())
		require.NoError(t, os.WriteFile(filepath.Join(s.dir, "images", file), []byte("{"), 0o600))
		require.NoError(t, s.open(t).Close(), "with no credentials, no image is private")
		s.config.Credentials = func(context.Context, *v1.Pod, string) ([]*api.AuthConfig, error) { return nil, nil }
		_, err := Open(t.Context(), filepath.Join(s.dir, "cri.sock"), s.dir, s.config)
		require.ErrorContains(t, err, file+" says which images are private")
	}
}
