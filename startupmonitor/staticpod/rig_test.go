//go:build unix

package staticpod_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	sm "github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/startupmonitortest"
	"github.com/podrig/podrig/startupmonitor/staticpod"
)

const (
	liveFile  = "manifests/app-pod.yaml"
	linkFile  = "resources/app-last-known-good"
	stateFile = "resources/app-startup-monitor-state.json"
)

func layoutIn(dir string) staticpod.Layout {
	return staticpod.Layout{
		TargetName: "app", ManifestsDir: filepath.Join(dir, "manifests"),
		ResourceDir: filepath.Join(dir, "resources"), LockFile: filepath.Join(dir, "lock"),
	}
}

func open(t *testing.T, dir string) *staticpod.Store { return openWith(t, dir, staticpod.Config{}) }

func openWith(t *testing.T, dir string, cfg staticpod.Config) *staticpod.Store {
	store, err := staticpod.New(layoutIn(dir), startupmonitortest.JSONCodec{}, cfg)
	require.NoError(t, err)
	return store
}

// fixture copies a tree from testdata.
func fixture(t *testing.T, name string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", name))))
	require.NoError(t, os.Symlink(strings.TrimSpace(string(read(t, dir, linkFile+".symlink"))), filepath.Join(dir, linkFile)))
	return dir
}

func read(t *testing.T, dir, name string) []byte {
	data, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	return data
}

func write(t *testing.T, dir, name, content string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
}

func install(t *testing.T, store *staticpod.Store, image string) int {
	revision, err := store.Install(t.Context(), startupmonitortest.Manifest(image))
	require.NoError(t, err)
	return revision
}

// fail watches a revision that is hopeless.
func fail(t *testing.T, store *staticpod.Store, revision int) (sm.Result, error) {
	checker := new(startupmonitortest.Checker)
	checker.Script(revision, startupmonitortest.Step{Status: sm.Status{Hopeless: true, Reason: "Broken", Message: "it: \"broke\"\n"}})
	monitor, err := sm.New(store, checker, sm.Config{Revision: revision, PollPeriod: 1})
	require.NoError(t, err)
	return monitor.Run(t.Context())
}

func requireFallsBack(t *testing.T, store *staticpod.Store, from, to int) {
	t.Helper()
	result, err := fail(t, store, from)
	require.NoError(t, err)
	require.Equal(t, sm.OutcomeFellBack, result.Outcome)
	live := store.Snapshot().Live
	require.Equal(t, []int{to, from}, []int{live.Revision, live.FallbackFor})
}

// pass watches a revision that is ready.
func pass(t *testing.T, store *staticpod.Store, revision int) sm.Result {
	checker := new(startupmonitortest.Checker)
	checker.Script(revision, startupmonitortest.Step{Status: sm.Status{Ready: true}})
	monitor, err := sm.New(store, checker, sm.Config{Revision: revision, NoStabilityWindow: true})
	require.NoError(t, err)
	result, err := monitor.Run(t.Context())
	require.NoError(t, err)
	return result
}
