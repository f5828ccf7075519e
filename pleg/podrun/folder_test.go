package podrun_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/atomicfile"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
)

func openFolder(t *testing.T, dir string) *podrun.Folder {
	folder, err := podrun.OpenFolder(dir)
	require.NoError(t, err)
	t.Cleanup(func() { _ = folder.Close() }) // the test may have closed it
	return folder
}

// crashingFS dies at one step of a write, which a Create leaves half done. It skips the syncs.
type crashingFS struct {
	atomicfile.OS
	mu    sync.Mutex
	steps int // that are left
	crash func()
}

var errCrashed = errors.New("crashed")

func (c *crashingFS) step(do, half func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch c.steps--; {
	case c.steps >= 0:
		return do()
	case c.steps == -1:
		c.crash()
		return errors.Join(errCrashed, half())
	}
	return errCrashed
}

func nothing() error { return nil }

func (c *crashingFS) Create(path string, data []byte, perm fs.FileMode) error {
	return c.step(func() error { return c.OS.Create(path, data, perm) }, func() error { return c.OS.Create(path, data[:len(data)/2], perm) })
}

func (c *crashingFS) Sync(string) error { return c.step(nothing, nothing) }

func (c *crashingFS) Rename(from, to string) error {
	return c.step(func() error { return c.OS.Rename(from, to) }, nothing)
}

func (c *crashingFS) RemoveAll(path string) error {
	return c.step(func() error { return c.OS.RemoveAll(path) }, nothing)
}

// countingRuntime counts the starts of container main that took effect.
type countingRuntime struct {
	podruntest.SandboxRuntime[spec]
	jobStarts atomic.Int32
}

func (r *countingRuntime) StartContainer(ctx context.Context, c podrun.Instance[spec]) (string, error) {
	id, err := r.SandboxRuntime.StartContainer(ctx, c)
	if err == nil && c.Name == "main" {
		r.jobStarts.Add(1)
	}
	return id, err
}

func TestTheFolderSurvivesACrashAtEveryWrite(t *testing.T) {
	p := edited(job("job"), func(p *pod) {
		p.Containers = append(p.Containers, container{Name: "sidecar", Role: podplan.RoleSidecar})
	})
	crashed, steps := true, 0
	for ; crashed; steps++ {
		dir := t.TempDir()
		synctest.Test(t, func(t *testing.T) {
			runtime := &countingRuntime{SandboxRuntime: podruntest.NewRuntime(podruntest.RuntimeConfig[spec]{Behavior: behave}).WithSandboxes()}
			// agent runs the job to its end and deletes it, as the control plane would once it has heard.
			heard := false
			agent := func(steps int) (crashed bool) {
				ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
				defer cancel()
				folder, files := openFolder(t, dir), &crashingFS{steps: steps, crash: cancel}
				defer folder.Close()
				folder.SetFiles(files)
				var pods *podrun.Runner[spec]
				pods, err := podrun.New(runtime, folder, config{Report: func(_ context.Context, r podrun.Report[spec]) error {
					if r.Status.Finished() {
						assert.Equal(t, podplan.Succeeded, r.Status.Phase)
						heard = true
						pods.Delete("job")
					}
					return nil
				}})
				require.NoError(t, err)
				if !heard {
					require.NoError(t, pods.Replace(p))
				}
				require.NoError(t, pods.Run(ctx))
				return files.steps < 0
			}
			crashed = agent(steps)
			agent(1000)

			left, err := os.ReadDir(dir)
			require.NoError(t, err)
			require.Equal(t, "true 1 [] [- podrun.lock]", fmt.Sprint(heard, runtime.jobStarts.Load(), runtime.Pods(), left), "after a crash at step %d", steps)
		})
	}
	assert.Greater(t, steps, 20)
}

func TestTheFolderIsOneAgentsAndLeavesOtherFilesAlone(t *testing.T) {
	dir := t.TempDir()
	others := []string{"notes.json", ".notes.json.tmp-123456"}
	key := func(digit string) string { return "pod-" + strings.Repeat(digit, 24) }
	damaged, huge := key("0")+".podrun.json", key("1")+".podrun.json"
	for _, name := range append(others, damaged, huge) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("{"), 0o600))
	}
	require.NoError(t, os.Truncate(filepath.Join(dir, huge), 6<<30))
	folder := openFolder(t, dir)
	_, err := podrun.OpenFolder(dir)
	assert.ErrorContains(t, err, "another agent")

	r := newRig(t, config{}, podruntest.RuntimeConfig[spec]{})
	_, err = podrun.New(r.runtime, folder, r.cfg)
	require.NoError(t, err)
	assert.Len(t, r.log.Lines("damaged or too large"), 2)
	for _, name := range others {
		assert.FileExists(t, filepath.Join(dir, name))
	}

	require.NoError(t, folder.Save(t.Context(), key("2"), []byte(`{"format": 2}`)))
	_, err = podrun.New(r.runtime, folder, r.cfg)
	assert.ErrorContains(t, err, key("2")+", of format 2, cannot be used: a later release wrote it")
}

// The fixture is never rewritten: it stands for what users have stored.
func TestFormat1Opens(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/format-1")))
	synctest.Test(t, func(t *testing.T) {
		runtime := podruntest.NewRuntime(podruntest.RuntimeConfig[spec]{Behavior: behave})
		pods, err := podrun.New(runtime.WithSandboxes(), openFolder(t, dir), config{})
		require.NoError(t, err)
		var shown []string
		for _, x := range pods.Snapshot().Pods {
			shown = append(shown, fmt.Sprintf("%s %s %d/%d %d", x.Name, x.State, x.Ready, x.Containers, x.Restarts))
		}
		assert.Equal(t, []string{"job Completed 0/1 0", "leaving Terminating 1/1 0", "ns/web Running 2/2 1"}, shown)
		assert.Equal(t, fixturePod(), pods.Pods()[2].Pod)

		go func() { assert.NoError(t, pods.Run(t.Context())) }()
		time.Sleep(time.Minute)
		assert.Equal(t, "[web]", fmt.Sprint(runtime.Pods()))
		assert.Equal(t, []string{"proxy", "main"}, runtime.Running("web"))
	})
}

func fixturePod() pod {
	hook := run("true")
	p := pod{
		ID: "web", Namespace: "ns", Name: "web", Version: "1", Generation: 2, Sandbox: spec{Secret: "s"},
		Policy: "OnFailure", Grace: time.Minute, ActiveDeadline: time.Hour, ReadinessGates: map[string]bool{"lb": true},
		Containers: []container{
			{Name: "init", Role: podplan.RoleInit, Spec: spec{RunFor: time.Second}},
			{Name: "proxy", Role: podplan.RoleSidecar, Version: "v1", PreStop: &podrun.Handler{Sleep: time.Second}},
			{
				Name: "main", Policy: "Always", Rules: []podplan.Rule{{ExitCodes: []int{1}, NotIn: true}}, PostStart: &hook,
				Readiness: &podrun.Probe{Handler: hook, InitialDelay: time.Second, Period: time.Second, Timeout: time.Second, SuccessThreshold: 2, FailureThreshold: 2},
			},
		},
	}
	p.Admission.Priority, p.Admission.Source = 5, "static"
	return p
}
