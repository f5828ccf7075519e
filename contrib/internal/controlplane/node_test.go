//go:build linux

package controlplane_test

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/testenv"
)

const (
	staticDir = "/etc/kubernetes/manifests"
	stateDir  = "/var/lib/nodeagent"
	agentURL  = "http://127.0.0.1:10255" // free, because the test has a network of its own
	address   = "192.0.2.1"              // reserved for examples; kubeadm refuses loopback

	patience = 5 * time.Minute
	poll     = 500 * time.Millisecond
)

// node is a machine for kubeadm, inside the namespaces of hack/with-containerd.
type node struct {
	t                        *testing.T
	nodeagent, endpoint, dir string
}

func newNode(t *testing.T, c *testenv.Containerd, nodeagent string) *node {
	n := &node{t: t, nodeagent: nodeagent, endpoint: c.Endpoint, dir: filepath.Join(os.Getenv("PODRIG_SANDBOX"), "node")}
	require.NoError(t, os.MkdirAll(n.path("pods"), 0o700))
	testenv.LogTail(t, n.path("agent.log"))
	t.Cleanup(func() {
		logs, _ := filepath.Glob(stateDir + "/pods/*/logs/*/*.log") // the pattern is valid
		for _, log := range logs {
			testenv.LogTail(t, log)
		}
	})

	// kubeadm and the pods' hostPaths write to these, and the overlays keep that from the host.
	for _, dir := range []string{"/etc", "/usr", "/var"} {
		upper, work := n.path("upper"+dir), n.path("work"+dir)
		require.NoError(t, os.MkdirAll(upper, 0o755))
		require.NoError(t, os.MkdirAll(work, 0o755))
		require.NoError(t, syscall.Mount("overlay", dir, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", dir, upper, work)), dir)
	}
	// The host may have a control plane or an agent of its own.
	for _, dir := range []string{"/etc/kubernetes", "/var/lib/etcd", stateDir} {
		require.NoError(t, os.MkdirAll(dir, 0o700))
		require.NoError(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "mode=700"), dir)
	}
	n.run("busybox", "ip", "address", "add", address+"/32", "dev", "lo")
	return n
}

func (n *node) path(name string) string { return filepath.Join(n.dir, name) }

func (n *node) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(n.t.Context(), program, args...)
	// No more than this, or kubeadm would copy the host's proxy settings into the manifests.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + n.dir, "KUBECONFIG=/etc/kubernetes/super-admin.conf"}
	return cmd
}

func (n *node) run(program string, args ...string) string {
	n.t.Helper()
	out, err := n.command(program, args...).CombinedOutput()
	require.NoError(n.t, err, "%s %s:\n%s", program, strings.Join(args, " "), out)
	return string(out)
}

// write renames a file into place, as an agent wants its manifests written.
func (n *node) write(path, text string) {
	require.NoError(n.t, os.WriteFile(n.path("draft"), []byte(text), 0o600))
	require.NoError(n.t, os.Rename(n.path("draft"), path))
}

// importImage gives containerd an image that holds one program, as /bin/NAME.
func (n *node) importImage(image, name, program string) {
	binary, err := os.ReadFile(program)
	require.NoError(n.t, err)
	files := fstest.MapFS{"bin/" + name: {Data: binary, Mode: 0o755}}
	// conda-forge's programs need no library, but they do need the host's loader.
	if loader := n.loaderOf(binary); loader != "" {
		data, err := os.ReadFile(loader)
		require.NoError(n.t, err)
		files[strings.TrimPrefix(loader, "/")] = &fstest.MapFile{Data: data, Mode: 0o755}
	}
	layer := n.tar(files)
	config := fmt.Appendf(nil,
		`{"os": "linux", "architecture": %q, "config": {"Env": ["PATH=/bin"]}, "rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`,
		runtime.GOARCH, sha256.Sum256(layer))
	manifest := fmt.Appendf(nil, `[{"RepoTags": [%q], "Config": "config.json", "Layers": ["layer.tar"]}]`, image)

	cmd := n.command("ctr", "--namespace", "k8s.io", "images", "import", "-")
	cmd.Stdin = bytes.NewReader(n.tar(fstest.MapFS{"manifest.json": {Data: manifest}, "config.json": {Data: config}, "layer.tar": {Data: layer}}))
	out, err := cmd.CombinedOutput()
	require.NoError(n.t, err, "importing %s: %s", image, out)
}

func (n *node) loaderOf(binary []byte) string {
	file, err := elf.NewFile(bytes.NewReader(binary))
	require.NoError(n.t, err)
	section := file.Section(".interp")
	if section == nil {
		return ""
	}
	path, err := section.Data()
	require.NoError(n.t, err)
	return strings.TrimRight(string(path), "\x00")
}

func (n *node) tar(files fstest.MapFS) []byte {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	require.NoError(n.t, archive.AddFS(files))
	require.NoError(n.t, archive.Close())
	return data.Bytes()
}

func (n *node) startAgent(flags ...string) (stop func()) {
	log, err := os.OpenFile(n.path("agent.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	require.NoError(n.t, err)
	defer log.Close()
	cmd := n.command(n.nodeagent, append([]string{
		"run", "--runtime", n.endpoint, "--static-dir", staticDir, "--pod-dir", n.path("pods"), "--state-dir", stateDir,
	}, flags...)...)
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(n.t, cmd.Start())
	n.t.Cleanup(func() { _ = cmd.Wait() })
	return func() {
		require.NoError(n.t, cmd.Process.Signal(syscall.SIGTERM))
		require.NoError(n.t, cmd.Wait())
	}
}

func get(t require.TestingT, path string) []byte {
	reply, err := (&http.Client{Timeout: time.Minute}).Get(agentURL + path)
	require.NoError(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, reply.StatusCode, "%s", body)
	return body
}

// listPods returns the agent's pods by name.
func listPods(t require.TestingT) map[string]v1.Pod {
	var list v1.PodList
	require.NoError(t, json.Unmarshal(get(t, "/pods"), &list))
	pods := map[string]v1.Pod{}
	for _, pod := range list.Items {
		pods[pod.Name] = pod
	}
	return pods
}

func (n *node) await(check func(t *assert.CollectT)) {
	n.t.Helper()
	require.EventuallyWithT(n.t, check, patience, poll)
}

// awaitReady waits until the named pods are ready, and returns the ID of each one's container.
func (n *node) awaitReady(names ...string) (ids map[string]string) {
	n.t.Helper()
	n.await(func(t *assert.CollectT) {
		pods := listPods(t)
		ids = map[string]string{}
		for _, name := range names {
			status := pods[name].Status
			ready := slices.ContainsFunc(status.Conditions, func(c v1.PodCondition) bool {
				return c.Type == v1.PodReady && c.Status == v1.ConditionTrue
			})
			require.True(t, ready, "%s: %s", name, status.String())
			ids[name] = status.ContainerStatuses[0].ContainerID
		}
	})
	return ids
}
