//go:build unix

package process_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrig/podrig/contrib/internal/engine"
	"github.com/podrig/podrig/contrib/internal/engine/process"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
)

// driver is a plegtest.Driver over an Engine.
type driver struct {
	*process.Engine
	logs string
}

func newDriver(t *testing.T) driver {
	e, err := process.New(t.Context(), t.TempDir(), process.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, e.Close()) })
	return driver{e, t.TempDir()}
}

func (d driver) run(ctx context.Context, name string, spec v1.Container) error {
	spec.Name = "main"
	sandbox := engine.Sandbox{Pod: &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}, LogDir: d.logs}
	id, err := d.StartSandbox(ctx, sandbox)
	if err != nil {
		return err
	}
	return d.StartContainer(ctx, engine.Container{Sandbox: sandbox, SandboxID: id, Spec: spec, LogFile: name + "/0.log"})
}

func (d driver) main(ctx context.Context, id pleg.PodID) pleg.ContainerStatus {
	status, _ := d.Inspect(ctx, id)
	c, _ := status.LatestContainer("main")
	return c
}

func (d driver) Start(ctx context.Context, name string) (pleg.PodID, error) {
	return pleg.PodID(name), d.run(ctx, name, v1.Container{Command: []string{"sleep", "600"}})
}

func (d driver) Stop(ctx context.Context, id pleg.PodID) (int, error) {
	return 128 + int(syscall.SIGTERM), d.StopContainer(ctx, d.main(ctx, id).ID, time.Minute)
}

func (d driver) Remove(ctx context.Context, id pleg.PodID) error {
	return d.RemoveSandbox(ctx, d.main(ctx, id).SandboxID)
}

func (d driver) waitForExit(t *testing.T, id pleg.PodID) pleg.ContainerStatus {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_ = d.Watch(ctx, func(pleg.PodID) {
		if d.main(ctx, id).State == pleg.StateExited {
			cancel()
		}
	})
	c := d.main(ctx, id)
	require.Equal(t, pleg.StateExited, c.State)
	return c
}

// shell runs a script with descriptor 3 open on a pipe. Reading the pipe to its
// end waits for every process that inherited it.
func (d driver) shell(t *testing.T, script string) *os.File {
	path := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	require.NoError(t, d.run(t.Context(), "pod", v1.Container{Command: []string{"sh", "-c", `exec 3>"$0"; ` + script, path}}))
	pipe, err := os.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { pipe.Close() })
	_, err = pipe.Read(make([]byte, 1))
	require.NoError(t, err, "the script writes a byte when it is ready")
	return pipe
}

func requireAllGone(t *testing.T, pipe *os.File) {
	_ = pipe.SetDeadline(time.Now().Add(time.Minute)) // not on every system
	_, err := io.ReadAll(pipe)
	require.NoError(t, err)
}

func TestConformance(t *testing.T) {
	d := newDriver(t)
	require.NoError(t, plegtest.Check(t.Context(), d.Engine, d, plegtest.CheckConfig{}))
}

func TestCommandGetsItsArgsEnvAndFolderOnly(t *testing.T) {
	t.Setenv("AGENT_SECRET", "leaked")
	d := newDriver(t)
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, d.run(t.Context(), "pod", v1.Container{
		Command:    []string{"sh", "-c", `echo "$0|$A|$AGENT_SECRET"; pwd >&2; exit 3`},
		Args:       []string{"a; $b"},
		Env:        []v1.EnvVar{{Name: "A", Value: "x y"}},
		WorkingDir: dir,
	}))
	require.Equal(t, 3, d.waitForExit(t, "pod").ExitCode)
	log, err := os.ReadFile(filepath.Join(d.logs, "pod", "0.log"))
	require.NoError(t, err)
	require.Equal(t, "a; $b|x y|\n"+dir+"\n", string(log))
}

func TestFailedStartIsAnExit(t *testing.T) {
	d := newDriver(t)
	err := d.run(t.Context(), "pod", v1.Container{Command: []string{"sh"}, Env: []v1.EnvVar{{Name: "PATH", Value: t.TempDir()}}})
	require.ErrorContains(t, err, `"sh"`)
	c := d.waitForExit(t, "pod")
	require.Equal(t, 128, c.ExitCode)
	require.Equal(t, "StartError", c.Reason)
}

func TestStopKillsWhatIgnoresSIGTERM(t *testing.T) {
	d := newDriver(t)
	pipe := d.shell(t, `trap '' TERM; sleep 600 & echo >&3; wait`)
	require.NoError(t, d.StopContainer(t.Context(), d.main(t.Context(), "pod").ID, time.Millisecond))
	require.Equal(t, 137, d.main(t.Context(), "pod").ExitCode)
	requireAllGone(t, pipe)
}

func TestChildrenEndWithTheirContainer(t *testing.T) {
	scripts := []string{`sleep 600 & echo >&3`}
	if runtime.GOOS == "linux" {
		scripts = append(scripts, `setsid sh -c 'sleep 600 & echo >&3'`)
	}
	for _, script := range scripts {
		requireAllGone(t, newDriver(t).shell(t, script))
	}
}

func TestUsageCountsTheWholeGroup(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("measuring processes needs Linux")
	}
	d := newDriver(t)
	d.shell(t, `sh -c 'echo >&3; exec sleep 600' & wait`)
	pods := []eviction.Pod{{ID: "pod"}}
	usage, err := d.Usage(t.Context(), eviction.PIDs, pods)
	require.NoError(t, err)
	require.EqualValues(t, 2, usage["pod"].Processes)
	usage, err = d.Usage(t.Context(), eviction.Memory, pods)
	require.NoError(t, err)
	require.Positive(t, usage["pod"].Memory)
}
