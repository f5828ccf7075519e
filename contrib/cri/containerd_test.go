//go:build linux

package cri_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/contrib/internal/testenv"
	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
)

// These are for a busy machine: no test here asserts a speed.
const patience, poll = 2 * time.Minute, 50 * time.Millisecond

// agent is a Runner on a Node.
type agent struct {
	*podrun.Runner[kube.Spec]
	t    *testing.T
	node *cri.Node
	dir  string
}

func startAgent(t *testing.T, c *testenv.Containerd, cfg cri.NodeConfig) *agent {
	a := &agent{t: t, dir: t.TempDir()}
	var err error
	a.node, err = cri.Open(t.Context(), c.Endpoint, a.dir, cfg)
	require.NoError(t, err)
	a.Runner, err = podrun.New[kube.Spec](a.node, &podrun.MemoryStore{}, podrun.Config[kube.Spec]{Eviction: eviction.Config{DryRun: true}})
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, a.Run(ctx)) })
	t.Cleanup(func() {
		a.removeAll()
		cancel()
		running.Wait()
		assert.NoError(t, a.node.Close())
	})
	return a
}

// add takes a pod's spec in YAML, where IMAGE is busybox. The pod's ID is its name.
func (a *agent) add(name pleg.PodID, spec string) {
	spec = strings.NewReplacer("IMAGE", testenv.Image, "\t", "", "\n", "\n  ").Replace(spec)
	pod, err := kube.DecodePod(fmt.Appendf(nil,
		"apiVersion: v1\nkind: Pod\nmetadata: {name: %s, uid: %[1]s}\nspec:\n  terminationGracePeriodSeconds: 1\n  %s", name, spec))
	require.NoError(a.t, err)
	require.NoError(a.t, kube.Node{CheckPod: a.node.CheckPod}.Update(a.Runner, pod))
}

func (a *agent) await(id pleg.PodID, until func(podrun.Status) bool) podrun.Status {
	ctx, cancel := context.WithTimeout(a.t.Context(), patience)
	defer cancel()
	status, err := a.Wait(ctx, id, until)
	require.NoError(a.t, err, "%+v", status)
	return status
}

func (a *agent) logs(id pleg.PodID, options v1.PodLogOptions) string {
	var text strings.Builder
	require.NoError(a.t, a.node.Logs(a.t.Context(), id, options, &text))
	return text.String()
}

// output waits for a job to succeed, and returns its words.
func (a *agent) output(id pleg.PodID, container string) string {
	status := a.await(id, podrun.Status.Finished)
	text := strings.Join(strings.Fields(a.logs(id, v1.PodLogOptions{Container: container})), " ")
	require.Equal(a.t, podplan.Succeeded, status.Phase, "%s\n%+v", text, status)
	return text
}

func (a *agent) removeAll() {
	require.NoError(a.t, a.Replace())
	require.EventuallyWithT(a.t, func(t *assert.CollectT) {
		pods, err := a.node.List(context.Background())
		require.NoError(t, err)
		require.Empty(t, pods)
		folders, _ := filepath.Glob(filepath.Join(a.dir, "pods", "*"))
		require.Empty(t, folders)
	}, patience, poll)
}

func waiting(reason string) func(podrun.Status) bool {
	return func(s podrun.Status) bool { return s.Container("main").Reason == reason }
}

// secrets supplies each volume as a folder with one file.
type secrets struct{ released sync.Map }

func (*secrets) Prepare(_ context.Context, _ *v1.Pod, _ *v1.Volume, dir string) (cri.Volume, error) {
	return cri.Volume{Path: dir}, os.WriteFile(filepath.Join(dir, "key"), []byte("s3cret\n"), 0o400)
}

func (s *secrets) Release(_ context.Context, pod pleg.PodID) error {
	s.released.Store(pod, true)
	return nil
}

func TestContainersAreMadeAsAKubeletMakesThem(t *testing.T) {
	testenv.WithContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		c.RequireNetwork(t)
		volumes := &secrets{}
		a := startAgent(t, c, cri.NodeConfig{Volumes: volumes, ClusterDNS: []string{testenv.Gateway}})
		a.add("hardened", `
			restartPolicy: Never
			hostNetwork: true
			hostAliases: [{ip: 127.0.0.1, hostnames: [control-plane]}]
			securityContext: {seccompProfile: {type: RuntimeDefault}, runAsUser: 1000, runAsGroup: 2000, fsGroup: 3000, runAsNonRoot: true}
			volumes: [{name: disk}, {name: memory, emptyDir: {medium: Memory, sizeLimit: 1Mi}}, {name: secret, secret: {secretName: s}}]
			containers:
			- name: main
			  image: IMAGE
			  env: [{name: NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
			  securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL], add: [CAP_NET_BIND_SERVICE]}}
			  volumeMounts:
			  - {name: disk, mountPath: /disk}
			  - {name: disk, mountPath: /part, subPathExpr: a/$(NAME)}
			  - {name: memory, mountPath: /memory}
			  - {name: secret, mountPath: /secret}
			  command: [sh, -ec]
			  args:
			  - |
			    id -G; grep -E '^(Uid|CapBnd|NoNewPrivs|Seccomp):' /proc/self/status; tail -n1 /etc/hosts
			    touch /part/file /memory/file; stat -c '%g' /disk/a/hardened/file /memory/file; stat -fc '%T %b' /memory
			    cat /secret/key; touch /secret/new /tmp/new 2>&1 | grep -c Read-only
			    printf done >/dev/termination-log`)
		a.add("privileged", `
			restartPolicy: Never
			hostPID: true
			hostIPC: true
			containers:
			- name: main
			  image: IMAGE
			  securityContext: {privileged: true, runAsGroup: 7}
			  command: [sh, -ec, 'mount -t tmpfs none /tmp; id -g; readlink /proc/self/ns/pid; readlink /proc/self/ns/ipc']`)
		a.add("web", `
			hostname: own
			subdomain: site
			shareProcessNamespace: true
			securityContext: {sysctls: [{name: net.ipv4.tcp_fin_timeout, value: "17"}]}
			containers:
			- name: main
			  image: IMAGE
			  env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
			  ports: [{containerPort: 80, hostPort: 8080}]
			  readinessProbe: {httpGet: {port: 80}, periodSeconds: 1}
			  command: [sh, -ec]
			  args:
			  - |
			    echo $(IP) `+"`hostname; tail -n1 /etc/hosts; grep nameserver /etc/resolv.conf; cat /proc/1/comm /proc/sys/net/ipv4/tcp_fin_timeout`"+` >/tmp/index.html
			    exec httpd -f -h /tmp`)

		require.Equal(t, "2000 3000 Uid: 1000 1000 1000 1000 CapBnd: 0000000000000400 NoNewPrivs: 1 Seccomp: 2 "+
			"127.0.0.1 control-plane 3000 3000 tmpfs 256 s3cret 2", a.output("hardened", ""))
		require.Equal(t, "done", a.await("hardened", podrun.Status.Finished).Container("main").Current.Message)

		pid, _ := os.Readlink("/proc/self/ns/pid")
		ipc, _ := os.Readlink("/proc/self/ns/ipc")
		require.Equal(t, "7 "+pid+" "+ipc, a.output("privileged", "main"))

		ip := a.await("web", podrun.Status.Ready).IPs[0]
		reply, err := (&http.Client{Transport: &http.Transport{}}).Get("http://" + testenv.Gateway + ":8080") //nolint:noctx // the test has a timeout
		require.NoError(t, err)
		defer reply.Body.Close()
		page, err := io.ReadAll(reply.Body)
		require.NoError(t, err)
		require.Equal(t, fmt.Sprintf("%s own %[1]s own.site.default.svc.cluster.local own nameserver %s sleep 17\n", ip, testenv.Gateway), string(page))

		// Another agent sees none of it, and can ask. A finished pod has freed its sandbox and volumes.
		other := startAgent(t, c, cri.NodeConfig{})
		other.removeAll()
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			pods, err := other.node.OtherPods(context.Background())
			require.NoError(t, err)
			require.Len(t, pods, 1)
			require.Equal(t, []string{"web", a.dir}, []string{pods[0].Name, pods[0].Dir})
			_, released := volumes.released.Load(pleg.PodID("hardened"))
			require.True(t, released)
			require.NoDirExists(t, filepath.Join(a.dir, "pods/pod-hardened/volumes/memory"))
		}, patience, poll)

		// A sandbox that dies is replaced, and gives its address back.
		killSandbox(t, c, a.node, "web")
		a.await("web", func(s podrun.Status) bool { return s.Ready() && s.IPs[0] != ip })

		a.removeAll()
		addresses, _ := filepath.Glob(filepath.Join(os.Getenv("PODRIG_SANDBOX"), "addresses", "pods", "198.*"))
		require.Empty(t, addresses)
	})
}

func killSandbox(t *testing.T, c *testenv.Containerd, node *cri.Node, id pleg.PodID) {
	status, err := node.Inspect(t.Context(), id)
	require.NoError(t, err)
	sandbox, _ := status.LatestSandbox()
	address := strings.TrimPrefix(c.Endpoint, "unix://")
	out, err := exec.CommandContext(t.Context(), "ctr", "-a", address, "-n", "k8s.io", "tasks", "kill", "-s", "KILL", sandbox.ID).CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestLogsExecAndStorage(t *testing.T) {
	testenv.WithContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		a := startAgent(t, c, cri.NodeConfig{MaxLogBytes: 1 << 10})
		a.add("loud", `
			hostNetwork: true
			containers: [{name: main, image: IMAGE, command: [sh, -c, 'while sleep 0.1; do seq 10; done']}]`)
		a.add("crash", `
			hostNetwork: true
			volumes: [{name: v}]
			containers:
			- name: main
			  image: IMAGE
			  terminationMessagePolicy: FallbackToLogsOnError
			  volumeMounts: [{name: v, mountPath: /v}]
			  command: [sh, -c, 'mkdir /v/ran 2>/dev/null && seq 100 && exit 3; echo second; until [ -e /v/end ]; do sleep 0.1; done; echo last']`)
		a.add("layers", `
			hostNetwork: true
			initContainers: [{name: unpack, image: IMAGE, command: [dd, if=/dev/zero, of=/cache, bs=1M, count=12]}]
			containers: [{name: main, image: IMAGE, command: [sh, -c, 'dd if=/dev/zero of=/cache bs=1M count=12; exec sleep 1000']}]`)

		main := a.await("crash", func(s podrun.Status) bool { return s.Ready() && s.Container("main").Restarts == 1 }).Container("main")
		require.True(t, strings.HasPrefix(main.Last.Message, "21\n"), "the last 80 lines: %q", main.Last.Message)
		require.Equal(t, "99\n100\n", a.logs("crash", v1.PodLogOptions{Previous: true, TailLines: new(int64(2))}))
		require.ErrorIs(t, a.node.Logs(t.Context(), "loud", v1.PodLogOptions{Previous: true}, io.Discard), fs.ErrNotExist)

		run := func(timeout time.Duration, command ...string) string {
			return fmt.Sprint(a.node.ExecContainer(t.Context(), main.Current.ID, command, timeout))
		}
		require.Equal(t, "4 <nil>", run(0, "sh", "-c", "exit 4"))
		require.Equal(t, "127 <nil>", run(0, "missing"))
		require.Equal(t, "127 <nil>", run(0, "/bin/missing"))
		require.Equal(t, "0 the command timed out", run(time.Second, "sleep", "100"))
		// A stall before the command, and one while it runs, both outlast its timeout.
		time.AfterFunc(6*time.Second, c.Stall(t))
		require.Equal(t, "0 <nil>", run(3*time.Second, "true"))
		time.AfterFunc(500*time.Millisecond, func() { time.AfterFunc(6*time.Second, c.Stall(t)) })
		require.Equal(t, "0 <nil>", run(3*time.Second, "sleep", "1"))

		reader, writer := io.Pipe()
		go func() {
			writer.CloseWithError(a.node.Logs(t.Context(), "crash", v1.PodLogOptions{Follow: true}, writer))
		}()
		_, err := io.ReadFull(reader, make([]byte, len("second\n")))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(a.dir, "pods/pod-crash/volumes/v/end"), nil, 0o600))
		rest, err := io.ReadAll(reader)
		require.NoError(t, err)
		require.Equal(t, "last\n", string(rest))

		seen := map[string]bool{}
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			files, _ := filepath.Glob(filepath.Join(a.dir, "pods/pod-loud/logs/main/0.log.*"))
			for _, file := range files {
				seen[file] = true
			}
			require.Greater(t, len(seen), 5)
			require.Len(t, files, 4)
		}, patience, poll)

		// Only the running container's layer counts against a limit. Evicting the pod would free both.
		pods := []eviction.Pod{{ID: "layers"}}
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			disk, err := a.node.Node().Usage(context.Background(), eviction.EphemeralStorage, pods)
			require.NoError(t, err)
			require.InDelta(t, 24<<20, disk["layers"].Layers.Bytes, 1<<20)
		}, patience, time.Second)
		meter, _ := a.node.Node().(admission.StorageMeter)
		storage, err := meter.StorageUsage(t.Context(), pods)
		require.NoError(t, err)
		require.InDelta(t, 12<<20, storage["layers"].Total, 1<<20)
		require.Len(t, storage["layers"].Containers, 1)
		processes, err := a.node.Node().Usage(t.Context(), eviction.PIDs, append(pods, eviction.Pod{ID: "not started"}))
		require.NoError(t, err)
		require.Equal(t, map[string]eviction.Usage{"layers": {Processes: 2}, "not started": {}}, processes)
	})
}

func TestOnlyUnusedImagesThatWerePulledHereAreReclaimed(t *testing.T) {
	testenv.WithContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		repository := c.Registry(t, "right", map[string]string{"before": "", "unused": "5:6", "used": "", "named": "nobody"})
		images := api.NewImageServiceClient(c.Dial(t))
		right := &api.AuthConfig{Username: "podrig", Password: "right"}
		_, err := images.PullImage(t.Context(), &api.PullImageRequest{Image: &api.ImageSpec{Image: repository + ":before"}, Auth: right})
		require.NoError(t, err)
		a := startAgent(t, c, cri.NodeConfig{Credentials: func(_ context.Context, pod *v1.Pod, _ string) ([]*api.AuthConfig, error) {
			if pod.Name == "anonymous" {
				return nil, nil
			}
			return []*api.AuthConfig{{Username: "podrig", Password: "wrong"}, right}, nil
		}})
		add := func(name pleg.PodID, tag, more string) {
			a.add(name, fmt.Sprintf(`
				hostNetwork: true
				restartPolicy: Never
				containers: [{name: main, image: "%s:%s", imagePullPolicy: Always, command: [sh, -c, 'cat /tag; echo; id -u; id -g'], %s}]`, repository, tag, more))
		}
		add("anonymous", "used", "")
		add("before", "before", "")
		add("unused", "unused", "securityContext: {runAsNonRoot: true}")
		add("used", "used", "")
		add("named", "named", "securityContext: {runAsNonRoot: true}")
		a.await("anonymous", waiting("ImagePullBackOff"))
		a.await("named", waiting("CreateContainerConfigError"))
		require.Equal(t, "before 0 0", a.output("before", ""))
		require.Equal(t, "unused 5 6", a.output("unused", ""))
		require.Equal(t, "used 0 0", a.output("used", ""))

		present := func() (tags []string) {
			require.NoError(t, a.node.Reclaim(t.Context()))
			list, err := images.ListImages(t.Context(), &api.ListImagesRequest{})
			require.NoError(t, err)
			for _, image := range list.GetImages() {
				tags = append(tags, strings.TrimPrefix(strings.Join(image.GetRepoTags(), ","), repository+":"))
			}
			return tags
		}
		for _, id := range []pleg.PodID{"before", "unused", "named"} {
			a.Delete(id)
		}
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			require.ElementsMatch(t, []string{testenv.Image, "before", "used"}, present())
		}, patience, poll)

		// The next agent knows which it was.
		a.removeAll()
		require.NoError(t, a.node.Close())
		a.node, err = cri.Open(t.Context(), c.Endpoint, a.dir, cri.NodeConfig{})
		require.NoError(t, err)
		require.ElementsMatch(t, []string{testenv.Image, "before"}, present())
	})
}

// containerOf returns the only container of a pod with that name.
func containerOf(t *testing.T, name, image string, policy v1.PullPolicy) podrun.Instance[kube.Spec] {
	manifest := &v1.Pod{Spec: v1.PodSpec{Containers: []v1.Container{{Name: "main", Image: image, ImagePullPolicy: policy}}}}
	manifest.Name = name
	pod, err := kube.Node{}.Convert(manifest, eviction.SourceAPI)
	require.NoError(t, err)
	return podrun.Instance[kube.Spec]{Pod: pod, Name: "main", Spec: pod.Containers[0].Spec}
}

func TestAPrivateImageIsOnlyForPodsThatCanPullIt(t *testing.T) {
	testenv.WithFirstContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		private := c.Registry(t, "right", map[string]string{"1": ""}) + ":1"
		public := c.Registry(t, "", map[string]string{"2": ""}) + ":2"
		dir := t.TempDir()
		// Each pull is by a new agent, so all that it knows has been saved.
		pull := func(name, password, image string, policy v1.PullPolicy) error {
			node, err := cri.Open(t.Context(), c.Endpoint, dir, cri.NodeConfig{
				Credentials: func(context.Context, *v1.Pod, string) ([]*api.AuthConfig, error) {
					if password == "" {
						return nil, nil
					}
					return []*api.AuthConfig{{Username: "podrig", Password: password}}, nil
				},
			})
			require.NoError(t, err)
			defer node.Close()
			return node.Pull(t.Context(), containerOf(t, name, image, policy))
		}

		require.NoError(t, pull("owner", "right", private, v1.PullIfNotPresent))
		for _, password := range []string{"", "wrong"} {
			require.Regexp(t, "(?i)authoriz", pull("other", password, private, v1.PullIfNotPresent))
			require.ErrorContains(t, pull("other", password, private, v1.PullNever), "not present")
		}
		require.NoError(t, pull("colleague", "right", private, v1.PullNever))
		for _, name := range []string{"owner", "colleague"} {
			require.NoError(t, pull(name, "changed", private, v1.PullNever), "a restart needs no login")
		}
		saved, err := os.ReadFile(filepath.Join(dir, "images", "pulled.json"))
		require.NoError(t, err)
		require.NotContains(t, string(saved), "right")

		require.NoError(t, pull("owner", "right", public, v1.PullIfNotPresent))
		require.NoError(t, pull("other", "", public, v1.PullIfNotPresent))
		require.NoError(t, pull("owner", "right", public, v1.PullAlways))
		require.NoError(t, pull("third", "", public, v1.PullNever), "a pull with no login has made it public")
		require.NoError(t, pull("third", "", testenv.Image, v1.PullNever), "it was there before")
	})
}

func TestAnImageIsPrivateBeforeItsPullIsRecorded(t *testing.T) {
	testenv.WithFirstContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		repository := c.Registry(t, "right", map[string]string{"stalled": "", "crashed": "", "cancelled": ""})
		// afterPull runs when the runtime has the image, and the agent does not know yet.
		open := func(dir string, afterPull func() error) *cri.Node {
			intercept := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, call grpc.UnaryInvoker, options ...grpc.CallOption) error {
				err := call(ctx, method, request, reply, conn, options...)
				if err == nil && afterPull != nil && strings.HasSuffix(method, "/PullImage") {
					return afterPull()
				}
				return err
			}
			node, err := cri.Open(t.Context(), c.Endpoint, dir, cri.NodeConfig{
				DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(intercept)},
				Credentials: func(_ context.Context, pod *v1.Pod, _ string) ([]*api.AuthConfig, error) {
					if pod.Name != "owner" {
						return nil, nil
					}
					return []*api.AuthConfig{{Username: "podrig", Password: "right"}}, nil
				},
			})
			require.NoError(t, err)
			t.Cleanup(func() { _ = node.Close() })
			return node
		}
		pull := func(ctx context.Context, node *cri.Node, name, image string, policy v1.PullPolicy) error {
			return node.Pull(ctx, containerOf(t, name, image, policy))
		}
		requirePrivate := func(node *cri.Node, image string) {
			require.ErrorContains(t, pull(t.Context(), node, "other", image, v1.PullNever), "not present")
			require.NoError(t, pull(t.Context(), node, "other", testenv.Image, v1.PullNever), "it was there before")
		}

		var node *cri.Node
		node = open(t.TempDir(), func() error {
			requirePrivate(node, repository+":stalled")
			return nil
		})
		require.NoError(t, pull(t.Context(), node, "owner", repository+":stalled", v1.PullIfNotPresent))

		ctx, cancel := context.WithCancel(t.Context())
		node = open(t.TempDir(), func() error {
			cancel()
			return ctx.Err()
		})
		require.Error(t, pull(ctx, node, "owner", repository+":cancelled", v1.PullIfNotPresent))
		requirePrivate(node, repository+":cancelled")

		dir, atCrash := t.TempDir(), t.TempDir()
		node = open(dir, func() error { return os.CopyFS(atCrash, os.DirFS(dir)) })
		require.NoError(t, pull(t.Context(), node, "owner", repository+":crashed", v1.PullIfNotPresent))
		node = open(atCrash, nil)
		requirePrivate(node, repository+":crashed")
		require.NoError(t, pull(t.Context(), node, "owner", repository+":crashed", v1.PullIfNotPresent))
	})
}

func TestACommandLineInPlaceOfAProgramShowsInNoEvent(t *testing.T) {
	testenv.WithContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		a := startAgent(t, c, cri.NodeConfig{})
		a.add("typo", `restartPolicy: Never
			containers: [{name: main, image: IMAGE, command: ["/bin/mysql -phunter2"]}]`)
		a.await("typo", podrun.Status.Finished)
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			page := httptest.NewRecorder()
			a.Handler().ServeHTTP(page, httptest.NewRequestWithContext(context.Background(), http.MethodGet, "/?pod=typo&format=json", nil))
			require.Contains(t, page.Body.String(), "/bin/mysql ...")
			require.NotContains(t, page.Body.String(), "hunter2")
		}, 20*time.Second, poll)
	})
}

func TestNodeKeepsPodrunsContract(t *testing.T) {
	testenv.WithContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		node, err := cri.Open(t.Context(), c.Endpoint, t.TempDir(), cri.NodeConfig{})
		require.NoError(t, err)
		defer node.Close()
		newPod := func(id pleg.PodID) podrun.Pod[kube.Spec] {
			pod := v1.Pod{Spec: v1.PodSpec{HostNetwork: true}}
			pod.Name, pod.UID = string(id), types.UID(id)
			for name, script := range map[string]string{"serves": "trap exit TERM; sleep 600 & wait", "fails": "exit 3", "stubborn": "trap '' TERM; exec sleep 600"} {
				pod.Spec.Containers = append(pod.Spec.Containers, v1.Container{Name: name, Image: testenv.Image, Command: []string{"sh", "-c", script}})
			}
			converted, err := kube.Node{CheckPod: node.CheckPod}.Convert(&pod, eviction.SourceAPI)
			require.NoError(t, err)
			return converted
		}
		require.NoError(t, podruntest.CheckRuntime[kube.Spec](t.Context(), node, podruntest.Contract[kube.Spec]{Pod: newPod, ExitCode: 3, StepTimeout: patience}))
	})
}

func TestAPodsOwnLimitsAreInItsCgroup(t *testing.T) {
	testenv.WithFirstContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		a := startAgent(t, c, cri.NodeConfig{})
		a.add("limited", `
			hostNetwork: true
			resources: {requests: {cpu: 500m, memory: 64Mi}, limits: {cpu: 500m, memory: 64Mi}}
			containers: [{name: main, image: IMAGE}]`)
		id := a.await("limited", podrun.Status.Ready).Container("main").Current.ID

		want := map[string]string{
			"cpu*/podrig/pod*/cpu.shares": "512", "cpu*/podrig/pod*/cpu.cfs_quota_us": "50000", "memory/podrig/pod*/memory.limit_in_bytes": "67108864",
		}
		if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil {
			want = map[string]string{
				"podrig*/pod*/cpu.weight": "20", "podrig*/pod*/cpu.max": "50000 100000", "podrig*/pod*/memory.max": "67108864",
				"podrig*/pod*/*" + id + "*/memory.swap.max": "0",
			}
		}
		for pattern, value := range want {
			files, _ := filepath.Glob("/sys/fs/cgroup/" + pattern)
			require.Len(t, files, 1, pattern)
			text, err := os.ReadFile(files[0])
			require.NoError(t, err)
			require.Equal(t, value+"\n", string(text), pattern)
		}
	})
}

// containerd leaves such a container when it is killed during a start.
func TestAContainerWhoseStartWasLostMayHaveRun(t *testing.T) {
	testenv.WithContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		dropStart := grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, request, reply any,
			conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
			if strings.HasSuffix(method, "/StartContainer") {
				return io.EOF
			}
			return invoke(ctx, method, request, reply, conn, options...)
		})
		node, err := cri.Open(t.Context(), c.Endpoint, t.TempDir(), cri.NodeConfig{DialOptions: []grpc.DialOption{dropStart}})
		require.NoError(t, err)
		defer node.Close()
		manifest, err := kube.DecodePod([]byte(`{apiVersion: v1, kind: Pod, metadata: {name: job, uid: job},
  spec: {hostNetwork: true, containers: [{name: main, image: "` + testenv.Image + `"}]}}`))
		require.NoError(t, err)
		pod, err := kube.NodeOf("node", node).Convert(manifest, eviction.SourceAPI)
		require.NoError(t, err)
		main := podrun.Instance[kube.Spec]{Pod: pod, Name: "main", Spec: pod.Containers[0].Spec}
		main.Sandbox.ID, err = node.StartSandbox(t.Context(), pod, 0)
		require.NoError(t, err)
		defer func() { assert.NoError(t, node.RemovePod(t.Context(), "job")) }()
		require.NoError(t, node.Pull(t.Context(), main))
		_, err = node.StartContainer(t.Context(), main)
		require.Error(t, err)
		inspect := func() (pleg.ContainerStatus, string) {
			status, err := node.Inspect(t.Context(), "job")
			require.NoError(t, err)
			return status.Containers[0], status.Native.(cri.NativeStatus).Containers[0].GetLogPath()
		}
		shown, log := inspect()
		require.Equal(t, pleg.StateCreated, shown.State)

		require.NoError(t, os.MkdirAll(filepath.Dir(log), 0o700))
		require.NoError(t, os.WriteFile(log, nil, 0o600))
		shown, _ = inspect()
		require.Equal(t, pleg.StateUnknown, shown.State)
		require.NoError(t, os.Chtimes(log, time.Time{}, time.Now().Add(-time.Minute)))
		shown, _ = inspect()
		require.True(t, shown.State == pleg.StateExited && shown.ExitCodeUnknown, "%+v", shown)
	})
}
