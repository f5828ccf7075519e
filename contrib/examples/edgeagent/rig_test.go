//go:build linux

package main

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/internal/testenv"
	"github.com/podrig/podrig/contrib/process"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
)

// The test binary is the agent too, so that it can be killed.
func TestMain(m *testing.M) {
	if os.Getenv("EDGEAGENT_MAIN") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

type pod = podrun.Pod[spec]

// status is what the tests compare of a report.
type status struct {
	State    podplan.ContainerState
	Ready    bool
	Restarts int
	Message  string
}

// controlPlane is a real server on loopback, which can go away and come back.
type controlPlane struct {
	address string
	server  *http.Server

	mu       sync.Mutex // guards the fields below
	answer   []byte
	polls    int
	statuses map[string]status
}

func (c *controlPlane) up(t *testing.T) {
	listener, err := net.Listen("tcp", c.address)
	require.NoError(t, err)
	c.address = listener.Addr().String()
	server := &http.Server{Handler: c}
	c.server = server
	go server.Serve(listener) //nolint:errcheck // it ends with Close
	t.Cleanup(func() { server.Close() })
}

func (c *controlPlane) down() { c.server.Close() }

func (c *controlPlane) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var got podrun.Report[spec]
	switch {
	case r.URL.Path == "/pods":
		c.polls++
		_, _ = w.Write(c.answer)
	case json.NewDecoder(r.Body).Decode(&got) != nil:
		w.WriteHeader(http.StatusBadRequest)
	case got.Gone:
		delete(c.statuses, string(got.Pod.ID))
	default:
		s, main := got.Status, got.Status.Container("main")
		message := strings.TrimSpace(strings.Join([]string{s.Reason, s.Message, main.Message, main.Current.Message, main.Last.Message}, " "))
		c.statuses[string(got.Pod.ID)] = status{main.State, s.Ready(), main.Restarts, message}
	}
}

// say sets the answer to a poll, and returns how many polls there have been.
func (c *controlPlane) say(answer []byte) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answer = answer
	return c.polls
}

func (c *controlPlane) status(name string) status {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.statuses[name]
}

type rig struct {
	t *testing.T
	controlPlane
	dir   string
	agent *exec.Cmd
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{t: t, dir: t.TempDir()}
	r.address = "127.0.0.1:0"
	r.statuses = map[string]status{}
	r.up(t)
	t.Cleanup(func() {
		// Without Adopt, Open ends whatever a killed agent has left.
		runtime, err := process.Open(context.Background(), r.path("state/runtime"), process.Config{})
		require.NoError(t, err)
		require.NoError(t, runtime.Close())
	})
	testenv.LogTail(t, r.path("agent.log"))
	return r
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) want(pods ...pod) {
	answer, err := json.Marshal(append([]pod{}, pods...))
	require.NoError(r.t, err)
	r.say(answer)
}

// start runs an agent with no threshold but the given one, under wrapper if there is one.
func (r *rig) start(threshold string, wrapper ...string) {
	thresholds := []string{threshold}
	for _, signal := range []string{"memory.available", "nodefs.available", "nodefs.inodesFree", "imagefs.available", "imagefs.inodesFree"} {
		if !strings.HasPrefix(threshold, signal) {
			thresholds = append(thresholds, signal+"<0%")
		}
	}
	self, err := os.Executable()
	require.NoError(r.t, err)
	log, err := os.OpenFile(r.path("agent.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	require.NoError(r.t, err)
	defer log.Close()

	args := slices.Concat(wrapper, []string{
		self, "-server", "http://" + r.address, "-state", r.path("state"), "-period", "500ms",
		"-eviction-hard", strings.TrimPrefix(strings.Join(thresholds, ","), ","),
	})
	agent := exec.Command(args[0], args[1:]...)
	agent.Env = append(os.Environ(), "EDGEAGENT_MAIN=1")
	agent.Stderr = log
	require.NoError(r.t, agent.Start())
	r.agent = agent
	r.t.Cleanup(func() {
		_ = agent.Process.Signal(syscall.SIGTERM)
		_ = agent.Wait()
	})
}

func (r *rig) kill() {
	require.NoError(r.t, r.agent.Process.Kill())
	require.Error(r.t, r.agent.Wait())
}

func (r *rig) stop() {
	require.NoError(r.t, r.agent.Process.Signal(syscall.SIGTERM))
	require.NoError(r.t, r.agent.Wait())
}

// pod runs script in the rig's folder, after it has added its PID to NAME.pids.
func (r *rig) pod(name, script string) pod {
	command := []string{"sh", "-c", `cd "$1"; echo $$ >>"$2.pids"; ` + script, "sh", r.dir, name}
	return pod{ID: pleg.PodID(name), Containers: []podrun.Container[spec]{{Name: "main", Spec: spec{Command: command}}}}
}

// The scripts end by themselves, in case a test is cut off.
const idle = "exec sleep 300"

// lines returns the lines of a file in the rig's folder.
func (r *rig) lines(name string) []string {
	text, _ := os.ReadFile(r.path(name))
	return strings.Fields(string(text))
}

// pid waits until the pod has been started that many times, and returns the PID of that run.
func (r *rig) pid(name string, run int) int {
	r.t.Helper()
	r.until("run "+strconv.Itoa(run)+" of "+name, func() bool { return len(r.lines(name+".pids")) >= run })
	pid, err := strconv.Atoi(r.lines(name + ".pids")[run-1])
	require.NoError(r.t, err)
	return pid
}

// alive is false for a zombie too, which an orphan stays where PID 1 does not reap.
func alive(pid int) bool {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func (r *rig) until(what string, happened func() bool) {
	r.t.Helper()
	require.Eventually(r.t, happened, time.Minute, 20*time.Millisecond, "waiting for %s", what)
}

func (r *rig) untilStatus(name string, want status) {
	r.t.Helper()
	r.until("the status of "+name, func() bool { return r.status(name) == want })
}

func (r *rig) untilMessage(name, part string) {
	r.t.Helper()
	r.until(name+" to report "+part, func() bool { return strings.Contains(r.status(name).Message, part) })
}

func running(restarts int) status { return status{State: "running", Ready: true, Restarts: restarts} }
