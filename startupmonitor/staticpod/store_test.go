//go:build unix

package staticpod_test

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/logtest"
	sm "github.com/podrig/podrig/startupmonitor"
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

func TestInstallersAreLockedByDefault(t *testing.T) {
	layout := layoutIn(t.TempDir())
	layout.LockFile = ""
	revisions := make(chan int)
	for i := range 8 {
		store, err := staticpod.New(layout, startupmonitortest.JSONCodec{}, staticpod.Config{NoSync: true})
		require.NoError(t, err)
		go func() {
			revision, _ := store.Install(t.Context(), startupmonitortest.Manifest(strconv.Itoa(i)))
			revisions <- revision
		}()
	}
	var got []int
	for range 8 {
		got = append(got, <-revisions)
	}
	require.ElementsMatch(t, []int{1, 2, 3, 4, 5, 6, 7, 8}, got)
	require.FileExists(t, filepath.Join(layout.ResourceDir, "app-installer.lock"))
}

func TestAResourceDirIsSeenThroughALink(t *testing.T) {
	layout := layoutIn(t.TempDir())
	require.NoError(t, os.Mkdir(layout.ManifestsDir, 0o700))
	require.NoError(t, os.Symlink("manifests", layout.ResourceDir))
	_, err := staticpod.New(layout, startupmonitortest.JSONCodec{}, staticpod.Config{})
	require.ErrorContains(t, err, "is within ManifestsDir")
}

func TestOnlyWhatTheStoreMadeIsDeleted(t *testing.T) {
	dir := t.TempDir()
	others := []string{
		"manifests/.app-pod.yaml.tmp-mine", "manifests/.app-pod.yaml.fallback-for-me",
		"resources/.app-pod.pruned-list", "resources/app-pod-0/notes",
	}
	for _, name := range others {
		write(t, dir, name, "mine")
	}
	store := open(t, dir)
	for n := 1; n <= 4; n++ {
		require.NoError(t, roll(t.Context(), store, n))
	}
	for _, name := range others {
		require.Equal(t, "mine", string(read(t, dir, name)))
	}
}

func TestAttemptsOutlastOtherInstallsAndPruning(t *testing.T) {
	for _, placeholders := range []bool{false, true} {
		store := openWith(t, t.TempDir(), staticpod.Config{Placeholders: placeholders, NoSync: true})
		pass(t, store, install(t, store, "good"))
		for attempt := 1; attempt <= 3; attempt++ {
			result, err := fail(t, store, install(t, store, "bad-REVISION"))
			require.NoError(t, err)
			require.Equal(t, attempt, result.Attempt)
			pass(t, store, install(t, store, "good"))
			_, err = store.Prune(t.Context(), 1)
			require.NoError(t, err)
		}
		revision, err := store.Install(t.Context(), startupmonitortest.Manifest("bad-REVISION"))
		require.ErrorIs(t, err, sm.ErrRefused)
		require.Equal(t, 6, revision)
	}
}

func TestPruneKeepsTheFallbackOfAPromotedRevision(t *testing.T) {
	for keep := 1; keep <= 2; keep++ {
		dir := t.TempDir()
		store := open(t, dir)
		pass(t, store, install(t, store, "good"))
		requireFallsBack(t, store, install(t, store, "bad"), 1)
		pass(t, store, install(t, store, "better"))
		_, err := store.Prune(t.Context(), keep)
		require.NoError(t, err)
		write(t, dir, liveFile, strings.Replace(string(read(t, dir, liveFile)), "better", "a typo", 1))
		requireFallsBack(t, store, 3, 1)
	}
}

func TestAFileThatIsTooLargeIsRefusedAndStopsNoFallback(t *testing.T) {
	for name, target := range map[string]int{stateFile: 2, "resources/app-pod-2/app-pod.yaml": 1} {
		dir := t.TempDir()
		store := open(t, dir)
		for _, image := range []string{"a", "b", "c"} {
			install(t, store, image)
		}
		write(t, dir, name, "")
		require.NoError(t, os.Truncate(filepath.Join(dir, name), 6<<30))
		requireFallsBack(t, store, 3, target)
		require.ErrorContains(t, store.InstallAs(t.Context(), 2, startupmonitortest.Manifest("b")), "the limit is 16 MiB")
	}

	empties := strings.Repeat("{},", 1<<20) + "{}"
	for _, revisions := range []string{empties, `{"timeline":[` + empties + `]}`} {
		dir := t.TempDir()
		write(t, dir, stateFile, `{"version":1,"revisions":[`+revisions+`]}`)
		require.Contains(t, open(t, dir).Snapshot().Error, "limit of 500000 entries")
	}
}

func TestAWaitForTheLockIsLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		logger, log := logtest.New()
		installer := holdLock(t, dir)
		time.AfterFunc(3*time.Minute, func() { installer.Close() })
		install(t, openWith(t, dir, staticpod.Config{Logger: logger}), "a")
		require.Len(t, log.Lines("is overdue"), 1)
	})
}
