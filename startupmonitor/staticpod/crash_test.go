//go:build unix

package staticpod_test

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	sm "github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/startupmonitortest"
	"github.com/podrig/podrig/startupmonitor/staticpod"
)

// roll installs revision n, of which every third is broken, and watches it to
// the end. After an error, it is the restart too: an installer whose work is done
// does not run again, or that would be a retry.
func roll(ctx context.Context, store *staticpod.Store, n int) error {
	live, err := store.Live(ctx)
	if err != nil {
		return err
	}
	if live.FallbackFor != n {
		if _, err := store.Install(ctx, startupmonitortest.Manifest(fmt.Sprint("image-", n))); err != nil {
			return err
		}
	}
	monitor, err := sm.New(store, sm.CheckerFunc(func(context.Context, sm.Live) (sm.Status, error) {
		return sm.Status{Revision: n, Ready: true, Hopeless: n%3 == 0}, nil
	}), sm.Config{Revision: n, NoStabilityWindow: true})
	if err != nil {
		return err
	}
	if _, err := monitor.Run(ctx); err != nil {
		return err
	}
	_, err = store.Prune(ctx, 1)
	return err
}

// requireWhole returns the revision of a manifest that roll wrote.
func requireWhole(t *testing.T, manifest []byte) string {
	t.Helper()
	meta, err := startupmonitortest.JSONCodec{}.Metadata(manifest)
	require.NoError(t, err, "torn: %q", manifest)
	revision := meta.Labels[staticpod.RevisionLabel]
	require.Contains(t, string(manifest), `"image-`+revision+`"`)
	return revision
}

func requireFinished(t *testing.T, store *staticpod.Store, n int) {
	t.Helper()
	good, fallbackFor := n, 0
	if n%3 == 0 {
		good, fallbackFor = n-1, n
	}
	now := store.Snapshot()
	require.Empty(t, now.Error)
	require.Equal(t, []int{good, good, fallbackFor}, []int{now.Live.Revision, now.LastKnownGood, now.Live.FallbackFor})
	require.Equal(t, []int{good, n}, []int{now.Revisions[0], now.Revisions[len(now.Revisions)-1]})
	record, err := store.Record(t.Context(), n)
	require.NoError(t, err)
	require.LessOrEqual(t, record.Attempts, 1, "a restart is no new attempt")
}

func TestEveryStepFailsInTurn(t *testing.T) {
	// Each fault is told how many steps have passed since the chosen one.
	faults := map[string]func(since int, needsSpace bool) bool{
		"crash":     func(since int, _ bool) bool { return since >= 0 },
		"one error": func(since int, _ bool) bool { return since == 0 },
		"disk full": func(since int, needsSpace bool) bool { return since >= 0 && needsSpace },
	}
	losses := map[string]func(dir string) bool{
		"nothing lost":         nil,
		"all unsynced lost":    func(string) bool { return false },
		"only data lost":       func(string) bool { return true },
		"only manifests kept":  func(dir string) bool { return dir == "manifests" },
		"only manifests stale": func(dir string) bool { return dir != "manifests" },
	}
	for faultName, fault := range faults {
		for lossName, keep := range losses {
			if faultName != "crash" && keep != nil {
				continue // each run ends with a power cut anyway
			}
			t.Run(faultName+", "+lossName, func(t *testing.T) {
				for n := 1; n <= 3; n++ { // a first install, a promotion, a fallback
					files, step := diskBefore(t, n), 0
					for cutOff(t, files, n, step, fault, keep) {
						step++
					}
					require.Greater(t, step, 40)
				}
			})
		}
	}
}

const (
	memManifests = "/etc/manifests"
	livePath     = memManifests + "/app-pod.yaml"
	monitorPath  = memManifests + "/app-startup-monitor-pod.yaml"
)

func openMem(t *testing.T, disk *memFS) *staticpod.Store {
	layout := staticpod.Layout{TargetName: "app", ManifestsDir: memManifests, ResourceDir: "/etc/resources"}
	store, err := staticpod.New(layout, startupmonitortest.JSONCodec{}, staticpod.Config{Hooks: staticpod.Hooks{
		OnDamagedState: func(_ string, cause error) { t.Errorf("torn state: %v", cause) },
	}})
	require.NoError(t, err)
	store.SetFileSystem(disk)
	return store
}

// diskBefore returns the files from which revision n is rolled out.
func diskBefore(t *testing.T, n int) *node {
	disk := &memFS{root: newDir()}
	for before := 1; before < n; before++ {
		require.NoError(t, roll(t.Context(), openMem(t, disk), before))
		require.NoError(t, disk.Create(monitorPath, nil))
	}
	return disk.root
}

// cutOff reports whether the rollout of n got as far as the step.
func cutOff(t *testing.T, files *node, n, step int, fault func(int, bool) bool, keep func(string) bool) bool {
	disk := &memFS{root: files.syncedCopy()}
	store := openMem(t, disk)
	var seen *node
	check := func() {
		if n == 1 && disk.find(livePath) == nil {
			return
		}
		for name := range disk.find(memManifests).entries {
			if name != "app-pod.yaml" && name != "app-startup-monitor-pod.yaml" && !strings.HasPrefix(name, ".") {
				t.Fatalf("revision %d, step %d: the kubelet would read %s", n, step, name)
			}
		}
		if live := disk.find(livePath); live == nil {
			t.Fatalf("revision %d, step %d: the live manifest is missing", n, step)
		} else if seen == nil || string(seen.data) != string(live.data) {
			require.Contains(t, []string{fmt.Sprint(n - 1), fmt.Sprint(n)}, requireWhole(t, live.data))
			seen = &node{data: live.data}
		}
	}

	steps := 0
	disk.fault = func(needsSpace bool) error {
		check()
		if steps++; fault(steps-1-step, needsSpace) {
			return syscall.ENOSPC
		}
		return nil
	}
	err := roll(t.Context(), store, n)
	disk.fault = nil
	if keep != nil {
		disk.root.powerCut("", keep)
	}
	check()
	if err != nil {
		require.ErrorIs(t, err, syscall.ENOSPC)
		require.NoError(t, roll(t.Context(), store, n), "revision %d, step %d", n, step)
	}
	disk.root.powerCut("", func(string) bool { return false }) // a finished job is durable
	check()
	requireFinished(t, store, n)
	require.Nil(t, disk.find(monitorPath))
	return steps > step
}
