//go:build unix

package staticpod_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	sm "github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/startupmonitortest"
	"github.com/podrig/podrig/startupmonitor/staticpod"
)

func TestVersion1Tree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := fixture(t, "v1")
		store := open(t, dir)
		before := read(t, dir, stateFile)
		record, err := store.Record(t.Context(), 3)
		require.NoError(t, err)
		require.NoError(t, store.SetRecord(t.Context(), 3, record))
		require.Equal(t, string(before), string(read(t, dir, stateFile)), "the format has changed")
		require.ErrorIs(t, store.InstallAs(t.Context(), 2, startupmonitortest.Manifest("image-2")), sm.ErrRefused)

		monitor, err := sm.New(store, new(startupmonitortest.Checker), sm.Config{PollPeriod: time.Minute})
		require.NoError(t, err)
		start := time.Now()
		result, err := monitor.Run(t.Context())
		require.NoError(t, err)
		require.Equal(t, sm.Result{
			Outcome: sm.OutcomeFellBack, Revision: 3, LiveRevision: 1, Attempt: 2, Reason: sm.ReasonNotReady, Spent: 688 * time.Second,
			Timeline: []sm.Milestone{{Name: "container app started", At: 88 * time.Second}},
		}, result)
		require.Equal(t, (688-250)*time.Second, time.Since(start))
	})
}

func TestTreeOfTheFirstRelease(t *testing.T) {
	dir := fixture(t, "d0862c7")
	store := open(t, dir)
	now := store.Snapshot()
	require.Equal(t, staticpod.Snapshot{Live: now.Live, LastKnownGood: 3, Revisions: []int{0, 1, 2, 3, 4}, Records: 3}, now)
	record, err := store.Record(t.Context(), 2)
	require.NoError(t, err)
	require.Equal(t, []any{3, true, "Broken", "it broke", "started"},
		[]any{record.Attempts, record.Refused, record.Reason, record.Message, record.Timeline[0].Name})
	before := read(t, dir, stateFile)
	require.NoError(t, store.SetRecord(t.Context(), 2, record))
	require.Equal(t, string(before), string(read(t, dir, stateFile)), "the format has changed")

	require.Equal(t, 4, install(t, store, "unwatched"))
	require.Equal(t, now.Live, store.Snapshot().Live)
	requireFallsBack(t, store, 4, 3)
	revision, err := store.Install(t.Context(), startupmonitortest.Manifest("bad"))
	require.ErrorIs(t, err, sm.ErrRefused)
	require.Equal(t, 2, revision)
	require.Len(t, copies(t, dir), 1)
}

func TestLibraryGoTree(t *testing.T) {
	t.Run("as it is", func(t *testing.T) {
		dir := fixture(t, "library-go")
		write(t, dir, "manifests/app-startup-monitor-pod.yaml", "{}")
		store := open(t, dir)
		result, err := fail(t, store, 8)
		require.NoError(t, err)
		require.Equal(t, sm.Result{Outcome: sm.OutcomeFellBack, Revision: 8, LiveRevision: 6, Attempt: 1, Reason: "NotReady", Message: "timed out"}, result)
		require.NoFileExists(t, filepath.Join(dir, "manifests/app-startup-monitor-pod.yaml"))
		require.Equal(t, 9, install(t, store, "image-9"))
		requireFallsBack(t, store, 9, 6)
	})
	for name, damage := range map[string]func(link string) error{
		"no link":       func(string) error { return nil },
		"dangling link": func(link string) error { return os.Symlink("app-pod-2/app-pod.yaml", link) },
		"foreign link":  func(link string) error { return os.Symlink("app-certs/ca.txt", link) },
		"not a link":    func(link string) error { return os.WriteFile(link, nil, 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := fixture(t, "library-go")
			require.NoError(t, os.Remove(filepath.Join(dir, linkFile)))
			require.NoError(t, damage(filepath.Join(dir, linkFile)))
			store := open(t, dir)
			good := store.Snapshot().LastKnownGood
			requireFallsBack(t, store, install(t, store, "image-9"), 7) // the annotation said that 8 failed
			require.Equal(t, good, store.Snapshot().LastKnownGood)
		})
	}
	t.Run("a revision label that is no number", func(t *testing.T) {
		dir := t.TempDir()
		write(t, dir, liveFile, `{"metadata":{"labels":{"revision":"abc"}}}`)
		store := open(t, dir)
		monitor, err := sm.New(store, new(startupmonitortest.Checker), sm.Config{Revision: 8})
		require.NoError(t, err)
		result, err := monitor.Run(t.Context())
		require.NoError(t, err)
		require.Equal(t, sm.Result{Outcome: sm.OutcomeSuperseded, Revision: 8}, result)
	})
	t.Run("no live manifest", func(t *testing.T) {
		dir := fixture(t, "library-go")
		require.NoError(t, os.Remove(filepath.Join(dir, liveFile)))
		requireFallsBack(t, open(t, dir), 8, 6)
	})
	t.Run("torn live manifest", func(t *testing.T) {
		dir := fixture(t, "library-go")
		write(t, dir, liveFile, `{"kind":"Po`)
		requireFallsBack(t, open(t, dir), 8, 6)
	})
}

func TestDamagedStateIsSetAside(t *testing.T) {
	for _, content := range []string{
		"", "\x00\x00", `{"version":1,"revisions":[{"rev`, "null", `{"version":"1"}`,
		`{"version":1,"revisions":[{"revision":3,"spentNanos":-1}]}`,
		`{"version":1,"revisions":[{"revision":3,"verdict":"Maybe"}]}`,
		`{"version":1,"revisions":[{"revision":3},{"revision":3}]}`,
	} {
		dir := fixture(t, "v1")
		write(t, dir, stateFile, content)
		var aside []string
		store := openWith(t, dir, staticpod.Config{NoSync: true, Hooks: staticpod.Hooks{
			OnDamagedState: func(path string, _ error) { aside = append(aside, path) },
		}})
		requireFallsBack(t, store, 3, 1)
		require.Len(t, aside, 1, content)
		require.Equal(t, content, string(read(t, "", aside[0])))
	}
}

func TestNewerStateIsRefusedAndLeftIntact(t *testing.T) {
	const content = `{"version":2,"revisions":{"3":"anything"}}`
	dir := fixture(t, "v1")
	write(t, dir, stateFile, content)
	store, live := open(t, dir), read(t, dir, liveFile)
	_, runErr := fail(t, store, 3)
	_, installErr := store.Install(t.Context(), startupmonitortest.Manifest("new"))
	_, pruneErr := store.Prune(t.Context(), 1)
	for _, err := range []error{runErr, installErr, pruneErr, store.Clear(t.Context(), 3), store.SetRecord(t.Context(), 3, sm.Record{})} {
		require.ErrorIs(t, err, sm.ErrNewerState)
	}
	require.Equal(t, content, string(read(t, dir, stateFile)))
	require.Equal(t, live, read(t, dir, liveFile))
}
