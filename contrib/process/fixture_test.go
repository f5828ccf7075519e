//go:build unix

package process_test

import (
	"context"
	"flag"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/process"
	"github.com/podrig/podrig/pleg"
)

var manyPods = flag.Int("pods", 20, "pods in the tests of many pods")

// patience is generous, for a loaded machine. Only a failure waits that long.
const patience = time.Minute

// fixture runs real processes, so it waits for conditions and not on a clock.
type fixture struct {
	*process.Runtime
	t   *testing.T
	dir string
}

func open(t *testing.T, cfg process.Config) fixture { return openIn(t, t.TempDir(), cfg) }

func openIn(t *testing.T, dir string, cfg process.Config) fixture {
	t.Helper()
	if cfg.Adopt {
		requireLinux(t)
	}
	r, err := process.Open(t.Context(), dir, cfg)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, r.Close())
		if cfg.Adopt {
			killAll(t, dir)
		}
	})
	return fixture{r, t, dir}
}

// killAll ends the containers that wait in dir for adoption.
func killAll(t *testing.T, dir string) {
	r, err := process.Open(context.Background(), dir, process.Config{})
	require.NoError(t, err)
	require.NoError(t, r.Close())
}

func requireLinux(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("this needs Linux")
	}
}

// shell returns the container "main", which runs a script with args from $1.
func shell(script string, args ...string) process.Container {
	return process.Container{Name: "main", Command: append([]string{"sh", "-c", script, "sh"}, args...)}
}

func (f fixture) start(pod pleg.PodID, c process.Container) string {
	f.t.Helper()
	id, err := f.Start(f.t.Context(), pod, c)
	require.NoError(f.t, err)
	return id
}

func (f fixture) main(pod pleg.PodID) pleg.ContainerStatus {
	status, _ := f.Inspect(context.Background(), pod)
	c, _ := status.LatestContainer("main")
	return c
}

func (f fixture) await(what string, done func() bool) {
	f.t.Helper()
	require.Eventually(f.t, done, patience, 2*time.Millisecond, what)
}

func (f fixture) awaitExit(pod pleg.PodID) pleg.ContainerStatus {
	f.t.Helper()
	f.await("the exit", func() bool { return f.main(pod).State == pleg.StateExited })
	return f.main(pod)
}

func (f fixture) log(id string) string {
	data, _ := os.ReadFile(f.LogFile(id))
	return string(data)
}

func (f fixture) awaitLog(id, want string) {
	f.t.Helper()
	f.await("the log "+want, func() bool { return f.log(id) == want })
}

// startHolding runs a script with descriptor 3 open on a pipe, and waits for it to write
// a byte there. Reading the pipe to its end waits for every process that inherited it.
func (f fixture) startHolding(pod pleg.PodID, script string) (id string, pipe *os.File) {
	f.t.Helper()
	path := filepath.Join(f.t.TempDir(), "pipe")
	require.NoError(f.t, syscall.Mkfifo(path, 0o600))
	id = f.start(pod, shell(`exec 3>"$1"; `+script, path))
	pipe, err := os.Open(path)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { pipe.Close() })
	_, err = pipe.Read(make([]byte, 1))
	require.NoError(f.t, err)
	return id, pipe
}

func requireAllGone(t *testing.T, pipe *os.File) {
	t.Helper()
	_ = pipe.SetDeadline(time.Now().Add(patience)) // not on every system
	_, err := io.ReadAll(pipe)
	require.NoError(t, err)
}

// countsTerms logs "up", and then "term" for each SIGTERM.
const countsTerms = `trap 'echo term' TERM; (trap '' TERM; echo up; exec sleep 600) & while :; do wait; done`

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
