//go:build unix

package staticpod_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/startupmonitor/startupmonitortest"
	"github.com/podrig/podrig/startupmonitor/staticpod"
)

func TestFilesAreInLibraryGoLayout(t *testing.T) {
	dir := t.TempDir()
	store := open(t, dir)
	require.NoError(t, roll(t.Context(), store, 1))
	first, err := startupmonitortest.JSONCodec{}.Metadata(read(t, dir, liveFile))
	require.NoError(t, err)
	require.Equal(t, read(t, dir, "resources/app-pod-1/app-pod.yaml"), read(t, dir, linkFile))

	requireFallsBack(t, store, install(t, store, "broken"), 1)
	meta, err := startupmonitortest.JSONCodec{}.Metadata(read(t, dir, liveFile))
	require.NoError(t, err)
	require.Equal(t, map[string]string{"revision": "1"}, meta.Labels)
	require.Equal(t, map[string]string{
		"startup-monitor.static-pods.openshift.io/fallback-for-revision": "2",
		"startup-monitor.static-pods.openshift.io/fallback-reason":       "Broken",
		"startup-monitor.static-pods.openshift.io/fallback-message":      "it: \"broke\"\n",
	}, meta.Annotations)
	require.Len(t, meta.UID, 36)
	require.NotEqual(t, first.UID, meta.UID)
	info, err := os.Stat(filepath.Join(dir, liveFile))
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())
}

func TestInstallLosesNothing(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, liveFile, string(startupmonitortest.Manifest("by hand")))
	store := open(t, dir)
	requireFallsBack(t, store, install(t, store, "broken"), 0)
	require.Contains(t, string(read(t, dir, liveFile)), "by hand")

	edited := strings.Replace(string(read(t, dir, liveFile)), "by hand", "edited", 1)
	write(t, dir, liveFile, edited)
	install(t, store, "next")
	copies, err := filepath.Glob(filepath.Join(dir, "resources/app-pod.yaml.replaced-*"))
	require.NoError(t, err)
	require.Len(t, copies, 1)
	require.Equal(t, edited, string(read(t, "", copies[0])))

	before := store.Snapshot()
	_, err = store.Install(t.Context(), []byte("{"))
	require.Error(t, err)
	require.ErrorContains(t, store.InstallAs(t.Context(), 1, startupmonitortest.Manifest("other")), "other content")
	require.Error(t, store.InstallAs(t.Context(), 0, startupmonitortest.Manifest("other")))
	require.Equal(t, before, store.Snapshot())
}

func TestPrune(t *testing.T) {
	dir := fixture(t, "library-go")
	store := open(t, dir)
	install(t, store, "image-9")
	removed, err := store.Prune(t.Context(), 1)
	require.NoError(t, err)
	require.Equal(t, []int{7, 8}, removed)
	require.Equal(t, []int{6, 9}, store.Snapshot().Revisions)
	require.Zero(t, store.Snapshot().Records)
	require.FileExists(t, filepath.Join(dir, "resources/app-certs/ca.txt"))

	require.NoError(t, os.Remove(filepath.Join(dir, linkFile)))
	removed, err = store.Prune(t.Context(), 1)
	require.NoError(t, err)
	require.Empty(t, removed, "6 is still the only way back")
	_, err = store.Prune(t.Context(), 0)
	require.Error(t, err)
}

func TestLayoutCannotLeadOutside(t *testing.T) {
	refused := func(field string, change func(*staticpod.Layout)) {
		layout := layoutIn(t.TempDir())
		change(&layout)
		_, err := staticpod.New(layout, startupmonitortest.JSONCodec{}, staticpod.Config{})
		require.ErrorContains(t, err, "Layout."+field)
	}
	for _, name := range []string{"", "..", "../x", "a/b", `a\b`, "/a", ".hidden", "a\n", "a\x00", "c:", strings.Repeat("a", 129)} {
		refused("TargetName", func(l *staticpod.Layout) { l.TargetName = name })
	}
	refused("ManifestsDir", func(l *staticpod.Layout) { l.ManifestsDir = "" })
	refused("ResourceDir", func(l *staticpod.Layout) { l.ResourceDir = l.ManifestsDir + "/" })
	refused("LockFile", func(l *staticpod.Layout) { l.LockFile = l.ManifestsDir + "/lock" })
}

func holdLock(t *testing.T, dir string) *os.File {
	file, err := os.Create(layoutIn(dir).LockFile)
	require.NoError(t, err)
	require.NoError(t, syscall.Flock(int(file.Fd()), syscall.LOCK_EX))
	return file
}

func TestWaitsForTheInstallersLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		store, installer := open(t, dir), holdLock(t, dir)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := store.Install(ctx, startupmonitortest.Manifest("a"))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, "installer's lock")

		start := time.Now()
		time.AfterFunc(time.Minute, func() { installer.Close() })
		install(t, store, "a")
		require.InDelta(t, time.Minute, time.Since(start), float64(time.Second))
	})
}

func TestLockWaitFollowsAMockClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, mock := t.TempDir(), clock.NewMock()
		store, installer := openWith(t, dir, staticpod.Config{Clock: mock}), holdLock(t, dir)
		done := make(chan error)
		go func() { done <- store.Clear(t.Context(), 1) }()
		synctest.Wait()
		require.Equal(t, 1, store.Snapshot().Waiting)
		require.NoError(t, installer.Close())
		mock.Add(time.Second)
		require.NoError(t, <-done)
	})
}
