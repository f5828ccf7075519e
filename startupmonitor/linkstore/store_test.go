//go:build unix

package linkstore_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	sm "github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/linkstore"
	"github.com/podrig/podrig/startupmonitor/startupmonitortest"
)

// rig is a store on the real disk.
type rig struct {
	*linkstore.Store
	t         *testing.T
	dir, link string
	activate  func(context.Context, sm.Live) error
	activated []string // the content at each activation that succeeded
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, dir: t.TempDir(), activate: func(context.Context, sm.Live) error { return nil }}
	r.link = filepath.Join(r.dir, "app")
	var err error
	r.Store, err = linkstore.New(linkstore.Layout{Link: r.link, Dir: filepath.Join(r.dir, "store")}, linkstore.Config{
		NoSync: true,
		Activate: func(ctx context.Context, live sm.Live) error {
			err := r.activate(ctx, live)
			if err == nil {
				r.activated = append(r.activated, r.content())
			}
			return err
		},
	})
	require.NoError(t, err)
	return r
}

func (r *rig) content() string {
	data, _ := os.ReadFile(r.link)
	return string(data)
}

func (r *rig) file(content string) string {
	path := filepath.Join(r.t.TempDir(), "build")
	require.NoError(r.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (r *rig) install(content string) int {
	revision, err := r.Install(r.t.Context(), r.file(content), "")
	require.NoError(r.t, err)
	return revision
}

func (r *rig) watch(status sm.Status, want sm.Outcome) {
	r.t.Helper()
	monitor, err := sm.New(r.Store, sm.CheckerFunc(func(_ context.Context, watched sm.Live) (sm.Status, error) {
		status.Revision = watched.Revision
		return status, nil
	}), sm.Config{NoStabilityWindow: true})
	require.NoError(r.t, err)
	result, err := monitor.Run(r.t.Context())
	require.NoError(r.t, err)
	require.Equal(r.t, want, result.Outcome)
}

func (r *rig) pass() { r.t.Helper(); r.watch(sm.Status{Ready: true}, sm.OutcomePromoted) }
func (r *rig) fail() { r.t.Helper(); r.watch(sm.Status{Hopeless: true}, sm.OutcomeFellBack) }

func names(t *testing.T, dir string) (found []string) {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		found = append(found, entry.Name())
	}
	return found
}

func TestKeepsTheStoresPromises(t *testing.T) {
	r := newRig(t)
	require.NoError(t, startupmonitortest.CheckAnyStore(t.Context(), r.Store, func(name string) (int, error) {
		return r.Install(t.Context(), r.file(name), "")
	}))
}

func TestActivatesOnceForEachSwitch(t *testing.T) {
	r := newRig(t)
	r.install("good")
	r.install("good")
	require.Equal(t, fmt.Sprintf("%x", sha256.Sum256([]byte("good"))), r.Snapshot().Live.Version)
	r.pass()
	r.install("bad")
	r.fail()
	r.fail()
	require.NoError(t, r.Recover(t.Context()))
	require.Equal(t, []string{"good", "bad", "good"}, r.activated)
	require.Equal(t, []string{"app", "store"}, names(t, r.dir))
	require.Equal(t, []string{"install-" + r.Snapshot().Live.Install, "last-known-good", "lock", "revision-1", "revision-2", "state.json"},
		names(t, filepath.Join(r.dir, "store")))
}

func TestAdoptsWhatIsLive(t *testing.T) {
	for name, put := range map[string]func(r *rig) error{
		"a file":           func(r *rig) error { return os.Rename(r.file("by hand"), r.link) },
		"an absolute link": func(r *rig) error { return os.Symlink(r.file("by hand"), r.link) },
		"a relative link": func(r *rig) error {
			return errors.Join(os.Rename(r.file("by hand"), r.link+"-1.0"), os.Symlink("app-1.0", r.link))
		},
	} {
		r := newRig(t)
		require.NoError(t, put(r))
		require.Equal(t, 1, r.install("bad"))
		r.fail()
		require.Equal(t, []string{"bad", "by hand"}, r.activated, name)
	}

	r := newRig(t)
	r.install("never judged")
	require.NoError(t, os.Rename(r.file("by hand"), r.link))
	require.Equal(t, 3, r.install("bad"))
	r.fail()
	require.Equal(t, "by hand", r.content())

	r = newRig(t)
	require.NoError(t, os.Mkdir(r.link, 0o700))
	_, err := r.Install(t.Context(), r.file("new"), "")
	require.ErrorContains(t, err, "it is a folder")
	require.DirExists(t, r.link)
}

func TestALinkPointedIntoTheStoreByHandKeepsItsContent(t *testing.T) {
	r := newRig(t)
	for _, content := range []string{"one", "two", "three"} {
		r.install(content)
		r.pass()
	}
	require.NoError(t, os.Remove(r.link))
	require.NoError(t, os.Symlink("store/revision-1/content", r.link))
	removed, err := r.Prune(t.Context(), 1)
	require.NoError(t, err)
	require.Equal(t, []int{2}, removed)
	require.Equal(t, "one", r.content())
	require.Equal(t, 4, r.install("four"), "what is stored already is not adopted")
}

func TestCopiesAFolderAsItIs(t *testing.T) {
	r, source, outside := newRig(t), t.TempDir(), t.TempDir()
	program := filepath.Join(source, "bin", "a b\n")
	require.NoError(t, os.Mkdir(filepath.Dir(program), 0o750))
	require.NoError(t, os.WriteFile(program, []byte("#!/bin/sh"), 0o640))
	require.NoError(t, os.Symlink(outside, filepath.Join(source, "logs")))
	owner := os.Getuid()
	if owner == 0 {
		owner = 1234
		require.NoError(t, os.Chown(program, owner, owner))
	}
	for i, mode := range []fs.FileMode{0o640, 0o750 | fs.ModeSetuid} { // a mode alone makes a new revision
		require.NoError(t, os.Chmod(program, mode))
		revision, err := r.Install(t.Context(), source, "")
		require.NoError(t, err)
		require.Equal(t, i+1, revision)
		info, err := os.Stat(filepath.Join(r.link, "bin", "a b\n"))
		require.NoError(t, err)
		require.Equal(t, mode, info.Mode())
		require.EqualValues(t, owner, info.Sys().(*syscall.Stat_t).Uid)
		r.pass()
	}
	target, err := os.Readlink(filepath.Join(r.link, "logs"))
	require.NoError(t, err)
	require.Equal(t, outside, target)

	require.NoError(t, os.WriteFile(filepath.Join(outside, "log"), nil, 0o600))
	r.install("a file")
	r.pass()
	removed, err := r.Prune(t.Context(), 1)
	require.NoError(t, err)
	require.Equal(t, []int{1}, removed)
	require.FileExists(t, filepath.Join(outside, "log"))
}

func TestInstallingAgainUndoesAnEditThroughTheLink(t *testing.T) {
	for _, name := range []string{"", "app.conf"} { // a file, and one in a folder
		r, source := newRig(t), filepath.Join(t.TempDir(), "source")
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(source, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(source, name), []byte("original"), 0o600))
		requireInstall := func(want int) {
			revision, err := r.Install(t.Context(), source, "v1")
			require.NoError(t, err)
			require.Equal(t, want, revision)
			live, err := os.ReadFile(filepath.Join(r.link, name))
			require.NoError(t, err)
			require.Equal(t, "original", string(live))
		}
		requireInstall(1)
		if name != "" {
			require.NoError(t, os.WriteFile(filepath.Join(r.link, "app.log"), nil, 0o600))
		}
		requireInstall(1)
		require.NoError(t, os.WriteFile(filepath.Join(r.link, name), []byte("edited"), 0o600))
		require.NoError(t, r.SetRecord(t.Context(), 1, sm.Record{Attempts: 1, Install: r.Snapshot().Live.Install}))
		revision, err := r.Install(t.Context(), source, "v1")
		require.NoError(t, err)
		require.Equal(t, 1, revision, "a watch goes on")
		r.pass()
		requireInstall(2)
	}
}

func TestAVersionIsOnlyText(t *testing.T) {
	r := newRig(t)
	for i, version := range []string{"../../escape", "/abs", `a"b\c`, ".."} {
		_, err := r.Install(t.Context(), r.file(fmt.Sprint(i)), version+"\r\n")
		require.NoError(t, err)
		require.Equal(t, version, r.Snapshot().Live.Version)
		r.pass()
	}
	require.Equal(t, []string{"app", "store"}, names(t, r.dir))
}

func TestBadInputChangesNothing(t *testing.T) {
	r := newRig(t)
	_, err := r.Install(t.Context(), r.file("one"), "v1")
	require.NoError(t, err)
	withPipe := t.TempDir()
	require.NoError(t, syscall.Mkfifo(filepath.Join(withPipe, "pipe"), 0o600))
	before := r.Snapshot()
	for want, tc := range map[string]struct{ source, version string }{
		"no such file":            {filepath.Join(r.dir, "missing"), ""},
		"not a file":              {withPipe, ""},
		"does not hold the store": {r.dir, ""},
		"one line":                {r.file("two"), "a\nb"},
		"256 bytes":               {r.file("two"), strings.Repeat("v", 257)},
		"tell the two apart":      {r.file("two"), "v1"},
	} {
		_, err := r.Install(t.Context(), tc.source, tc.version)
		require.ErrorContains(t, err, want)
		require.Equal(t, before, r.Snapshot())
	}
	for _, layout := range []linkstore.Layout{{Dir: "d"}, {Link: "l"}, {Link: "d/l", Dir: "d"}, {Link: "l", Dir: "l/d"}} {
		_, err := linkstore.New(layout, linkstore.Config{})
		require.ErrorContains(t, err, "linkstore: Layout.")
	}
}

func TestAnInstallThatCannotBeActivatedFallsBack(t *testing.T) {
	for want, misbehave := range map[string]func(context.Context) error{
		"exec format error": func(context.Context) error { return syscall.ENOEXEC },
		"panic: boom":       func(context.Context) error { panic("boom") },
		"deadline exceeded": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.install("good")
			r.activate = func(ctx context.Context, live sm.Live) error {
				if live.Revision == 2 {
					return misbehave(ctx)
				}
				return nil
			}
			revision, err := r.Install(t.Context(), r.file("bad"), "")
			require.ErrorContains(t, err, want)
			require.ErrorContains(t, err, "fell back to revision 1")
			require.Equal(t, 2, revision)
			require.Equal(t, []string{"good", "good"}, r.activated)
			require.Equal(t, "ActivateFailed", r.Snapshot().Live.Reason)
		})
	}
}

func TestContentThatCannotBeActivatedIsRefusedInTheEnd(t *testing.T) {
	r := newRig(t)
	r.activate = func(context.Context, sm.Live) error {
		if r.content() == "bad" {
			return syscall.ENOEXEC
		}
		return nil
	}
	for _, want := range []error{syscall.ENOEXEC, syscall.ENOEXEC, syscall.ENOEXEC, sm.ErrRefused} {
		r.install("good")
		_, err := r.Install(t.Context(), r.file("bad"), "")
		require.ErrorIs(t, err, want)
	}
}

func TestAnActivationIsRepeatedUntilItSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.install("good")
		r.pass()
		recovers := time.Now().Add(10 * time.Second)
		r.install("bad")
		r.activate = func(context.Context, sm.Live) error {
			if time.Now().Before(recovers) {
				return errors.New("the service manager is busy")
			}
			return nil
		}
		r.fail()
		require.Equal(t, []string{"good", "bad", "good"}, r.activated)

		ctx, cancel := context.WithCancel(t.Context())
		r.activate = func(context.Context, sm.Live) error { cancel(); return ctx.Err() }
		_, err := r.Install(ctx, r.file("interrupted"), "")
		require.ErrorIs(t, err, context.Canceled)
		synctest.Wait()
		require.True(t, r.Snapshot().ActivationPending)
		require.Error(t, r.Promote(t.Context(), r.Snapshot().Live), "it has not run")

		r.activate = func(context.Context, sm.Live) error { return nil }
		r.pass()
		require.Equal(t, []string{"good", "bad", "good", "interrupted"}, r.activated)
	})
}

func TestARemovedLinkFallsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.install("good")
		r.install("next")
		require.NoError(t, os.Remove(r.link))
		monitor, err := sm.New(r.Store, new(startupmonitortest.Checker), sm.Config{Revision: 2})
		require.NoError(t, err)
		result, err := monitor.Run(t.Context())
		require.NoError(t, err)
		require.Equal(t, sm.ReasonManifestMissing, result.Reason)
		require.Equal(t, "good", r.content())
	})
}

// Every later release has to open these files. Never edit them.
func TestVersion1Tree(t *testing.T) {
	const good = "507b18fc96ea8682778f48da3bb750d72418207beee2543d6e73ba8cdea3a583"
	r := newRig(t)
	for name, content := range map[string]string{
		"revision-1/content":           "good",
		"revision-1/revision.json":     `{"digest":"` + good + `","version":"1.0"}`,
		"revision-2/content":           "bad",
		"revision-2/revision.json":     `{"digest":"00","version":"2.0"}`,
		"install-A/install.json":       `{"id":"A","revision":1,"version":"1.0","fallbackFor":2,"reason":"NotReady","message":"it hangs"}`,
		"install-A/activation-pending": "",
		"state.json":                   `{"version":1,"revisions":[{"revision":1,"attempts":3,"refused":true}]}`,
	} {
		path := filepath.Join(r.dir, "store", name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	}
	require.NoError(t, os.Symlink("../revision-1/content", filepath.Join(r.dir, "store/install-A/content")))
	require.NoError(t, os.Symlink("revision-1/content", filepath.Join(r.dir, "store/last-known-good")))
	require.NoError(t, os.Symlink(filepath.Join(r.dir, "store/install-A/content"), r.link))

	require.Equal(t, linkstore.Snapshot{
		Live:              sm.Live{Revision: 1, Install: "A", Version: "1.0", FallbackFor: 2, Reason: "NotReady", Message: "it hangs"},
		ActivationPending: true, LastKnownGood: 1, Revisions: []int{1, 2},
	}, r.Snapshot())
	_, err := r.Install(t.Context(), r.file("good"), "")
	require.ErrorIs(t, err, sm.ErrRefused, "the digest has changed")
}

func TestOnlyWhatTheStoreMadeIsDeleted(t *testing.T) {
	r := newRig(t)
	others := []string{
		".app.next-release", "store/install-notes.txt", "store/install-scripts/install.json", "store/.install-log",
		"store/.pruned-list", "store/.state.json.tmp-mine", "store/revision-0/content", "store/revision-1",
	}
	for _, name := range append(others, "store/last-known-good") {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(r.dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(r.dir, name), []byte("{}"), 0o600))
	}
	for _, content := range []string{"one", "two", "three"} {
		r.install(content)
		r.pass()
	}
	removed, err := r.Prune(t.Context(), 1)
	require.NoError(t, err)
	require.Equal(t, []int{2}, removed)
	for _, name := range others {
		require.FileExists(t, filepath.Join(r.dir, name))
	}
	setAside, err := filepath.Glob(filepath.Join(r.dir, "store/last-known-good.replaced-*"))
	require.NoError(t, err)
	require.Len(t, setAside, 1)
}

func TestBadContentIsRefusedWhateverComesBetween(t *testing.T) {
	r := newRig(t)
	for range 3 {
		_, err := r.Install(t.Context(), r.file("good"), "v1")
		require.NoError(t, err, "a fallback has made these very bytes live")
		r.pass()
		_, err = r.Prune(t.Context(), 1)
		require.NoError(t, err)
		r.install("bad")
		r.fail()
	}
	r.install("good")
	_, err := r.Install(t.Context(), r.file("bad"), "")
	require.ErrorIs(t, err, sm.ErrRefused)
	require.Equal(t, "good", r.content())
}

func TestTheStoreIsSeenThroughALink(t *testing.T) {
	r, alias := newRig(t), filepath.Join(t.TempDir(), "alias")
	require.NoError(t, os.Symlink(r.dir, alias))
	_, err := r.Install(t.Context(), alias, "")
	require.ErrorContains(t, err, "does not hold the store")
	_, err = linkstore.New(linkstore.Layout{Link: r.link, Dir: alias}, linkstore.Config{})
	require.ErrorContains(t, err, "outside the other")
}

func TestACopyIsAsPrivateAsTheLinksFolder(t *testing.T) {
	for _, want := range []fs.FileMode{0o700, 0o750, 0o755} {
		dir := t.TempDir()
		link := filepath.Join(dir, "private", "conf.d", "app")
		require.NoError(t, os.MkdirAll(filepath.Dir(link), 0o755))
		require.NoError(t, os.Chmod(filepath.Join(dir, "private"), want))
		require.NoError(t, os.WriteFile(link, []byte("password"), 0o644))
		store, err := linkstore.New(linkstore.Layout{Link: link, Dir: filepath.Join(dir, "store")}, linkstore.Config{NoSync: true})
		require.NoError(t, err)
		_, err = store.Install(t.Context(), newRig(t).file("next"), "")
		require.NoError(t, err)
		for _, folder := range []string{"revision-0", "revision-1"} {
			info, err := os.Stat(filepath.Join(dir, "store", folder))
			require.NoError(t, err)
			require.Equal(t, want, info.Mode().Perm())
		}
	}
}

func TestARevisionWhoseDescriptionIsTooLargeIsPassedOver(t *testing.T) {
	r := newRig(t)
	for _, content := range []string{"one", "two", "bad"} {
		r.install(content)
	}
	require.NoError(t, os.Truncate(filepath.Join(r.dir, "store/revision-2/revision.json"), 6<<30))
	r.fail()
	require.Equal(t, "one", r.content())
}
