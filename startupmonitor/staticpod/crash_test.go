//go:build unix

package staticpod_test

import (
	"context"
	"fmt"
	"io/fs"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	sm "github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/internal/disktest"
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
	}), sm.Config{Revision: n, NoStabilityWindow: true, StoreRetryTimeout: 1})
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
	require.Subset(t, now.Revisions, []int{good, n})
	require.LessOrEqual(t, len(now.Revisions), 3, "those two, and the good one's fallback")
	record, err := store.Record(t.Context(), n)
	require.NoError(t, err)
	require.LessOrEqual(t, record.Attempts, 1, "a restart is no new attempt")
}

func TestEveryStepFailsInTurn(t *testing.T) {
	for name, plan := range disktest.Plans("manifests") {
		t.Run(name, func(t *testing.T) {
			for n := 1; n <= 3; n++ { // a first install, a promotion, a fallback
				files, step := diskBefore(t, n), 0
				for cutOff(t, files, n, step, plan) {
					step++
				}
				require.Greater(t, step, 40)
			}
		})
	}
}

const (
	memManifests = "/etc/manifests"
	livePath     = memManifests + "/app-pod.yaml"
	monitorPath  = memManifests + "/app-startup-monitor-pod.yaml"
)

func openMem(t *testing.T, disk *disktest.FS) *staticpod.Store {
	layout := staticpod.Layout{TargetName: "app", ManifestsDir: memManifests, ResourceDir: "/etc/resources"}
	store, err := staticpod.New(layout, startupmonitortest.JSONCodec{}, staticpod.Config{Hooks: staticpod.Hooks{
		OnDamagedState: func(_ string, cause error) { t.Errorf("torn state: %v", cause) },
	}})
	require.NoError(t, err)
	store.SetFileSystem(disk)
	return store
}

// diskBefore returns the files from which revision n is rolled out.
func diskBefore(t *testing.T, n int) *disktest.FS {
	disk := disktest.New()
	for before := 1; before < n; before++ {
		require.NoError(t, roll(t.Context(), openMem(t, disk), before))
		require.NoError(t, disk.Create(monitorPath, nil, 0o600))
	}
	return disk
}

// cutOff reports whether the rollout of n got as far as the step.
func cutOff(t *testing.T, files *disktest.FS, n, step int, plan disktest.Plan) bool {
	disk := files.SyncedCopy()
	store, view := openMem(t, disk), disk.WithoutFaults()
	var seen []byte
	check := func() {
		live, err := view.ReadFile(livePath)
		if err != nil && n == 1 {
			return
		}
		if err != nil {
			t.Fatalf("revision %d, step %d: the live manifest is missing", n, step)
		}
		names, _ := view.ReadDir(memManifests)
		for _, name := range names {
			if name != "app-pod.yaml" && name != "app-startup-monitor-pod.yaml" && !strings.HasPrefix(name, ".") {
				t.Fatalf("revision %d, step %d: the kubelet would read %s", n, step, name)
			}
		}
		if seen == nil || string(seen) != string(live) {
			require.Contains(t, []string{fmt.Sprint(n - 1), fmt.Sprint(n)}, requireWhole(t, live))
			seen = live
		}
	}

	reached, err := plan.Run(disk, step, check, func() error { return roll(t.Context(), store, n) })
	if err != nil {
		require.ErrorIs(t, err, syscall.ENOSPC)
		require.NoError(t, roll(t.Context(), store, n), "revision %d, step %d", n, step)
	}
	disk.PowerCut(func(string) bool { return false }) // a finished job is durable
	check()
	requireFinished(t, store, n)
	_, err = view.ReadFile(monitorPath)
	require.ErrorIs(t, err, fs.ErrNotExist)
	return reached
}

func TestFallsBackOnAFullDisk(t *testing.T) {
	for name, makeLive := range map[string]func(*staticpod.Store, *disktest.FS){
		"our install": func(store *staticpod.Store, _ *disktest.FS) { install(t, store, "image-3") },
		"another installer's, whose watch has begun": func(store *staticpod.Store, disk *disktest.FS) {
			manifest, err := startupmonitortest.JSONCodec{}.WithMetadata(startupmonitortest.Manifest("image-3"),
				staticpod.Metadata{Labels: map[string]string{staticpod.RevisionLabel: "3"}})
			require.NoError(t, err)
			require.NoError(t, disk.Create(livePath, manifest, 0o600))
			require.NoError(t, store.SetRecord(t.Context(), 3, sm.Record{Attempts: 1, Install: store.Snapshot().Live.Install}))
		},
	} {
		disk := diskBefore(t, 3)
		store := openMem(t, disk)
		makeLive(store, disk)
		disk.Fault = disktest.Full
		result, err := fail(t, store, 3)
		require.NoError(t, err, name)
		require.Equal(t, []any{sm.OutcomeFellBack, 2, "Broken"}, []any{result.Outcome, result.LiveRevision, result.Reason}, name)
		require.ErrorIs(t, result.StateErr, syscall.ENOSPC)

		disk.PowerCut(func(string) bool { return false })
		live, err := disk.ReadFile(livePath)
		require.NoError(t, err)
		require.Equal(t, "2", requireWhole(t, live))
		require.Equal(t, 3, store.Snapshot().Live.FallbackFor)
		names, err := disk.ReadDir(memManifests)
		require.NoError(t, err)
		require.Equal(t, []string{"app-pod.yaml"}, names)
	}
}
