//go:build unix

package manifests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
)

func podYAML(name, word string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata:\n  name: %s\nspec:\n  containers:\n  - name: main\n    command: [echo, %s]\n", name, word)
}

// fixture drives scans by hand, in virtual time.
type fixture struct {
	*Watcher
	t                *testing.T
	static, ordinary string
}

func newFixture(t *testing.T, cfg Config) fixture {
	f := fixture{t: t, static: t.TempDir(), ordinary: t.TempDir()}
	var err error
	f.Watcher, err = New(filepath.Join(t.TempDir(), "memory"), []Folder{{Path: f.ordinary}, {Path: f.static, Static: true}}, cfg)
	require.NoError(t, err)
	return f
}

func inBubble(t *testing.T, test func(f fixture)) {
	synctest.Test(t, func(t *testing.T) { test(newFixture(t, Config{})) })
}

func (f fixture) write(dir, name, text string) string {
	path := filepath.Join(dir, name)
	require.NoError(f.t, os.WriteFile(path, []byte(text), 0o600))
	f.note(fsnotify.Event{Name: path, Op: fsnotify.Write})
	return path
}

func (f fixture) rename(from, to string) {
	require.NoError(f.t, os.Rename(from, to))
	f.note(fsnotify.Event{Name: to, Op: fsnotify.Create})
}

func (f fixture) settled() Set {
	for {
		if set := f.scan(); !f.unsettled {
			return set
		}
		time.Sleep(recheck)
	}
}

func TestUIDFollowsMeaning(t *testing.T) {
	f := newFixture(t, Config{})
	uid := func(text string, static bool) string {
		pod, err := f.parse([]byte(text), static)
		require.NoError(t, err)
		return string(pod.UID)
	}
	clean := podYAML("web", "hi")
	const released = "b59897f872c75630dd93394f1593732a" // what nodeagent has always given this pod
	for _, same := range []string{
		clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), "# web\n---\n" + clean,
		clean + "  restartPolicy: Always\nstatus: {phase: Running}\n",
		podYAML("web\n  namespace: default\n  resourceVersion: '7'\n  managedFields: [{manager: kubectl}]", "hi"),
	} {
		require.Equal(t, released, uid(same, true), same)
	}
	require.NotEqual(t, released, uid(podYAML("web", "ho"), true))
	require.NotEqual(t, released, uid(clean, false))

	const withVersion = "a8c4688f3facd9269a1992ca08b352bf"
	f.inUse[withVersion] = true
	require.Equal(t, withVersion, uid(podYAML("web\n  resourceVersion: '7'", "hi"), true))

	pod, err := f.parse([]byte(podYAML("web\n  uid: abc", "hi")), true)
	require.NoError(t, err)
	require.Equal(t, map[string]string{"kubernetes.io/config.hash": "abc"}, pod.Annotations)
}

func TestAnUnusableFileKeepsItsPod(t *testing.T) {
	inBubble(t, func(f fixture) {
		path := f.write(f.static, "web.yaml", podYAML("web", "hi"))
		good := f.settled()
		require.Len(f.t, good.Pods, 1)
		keeps := func(cause string) {
			set := f.settled()
			require.Equal(f.t, good.Pods, set.Pods)
			require.Contains(f.t, set.Problems[0].Cause, cause)
		}
		f.cfg.Check = func(*v1.Pod) error { return errors.New("cannot run here") }
		f.write(f.static, "web.yaml", podYAML("web", "ho"))
		keeps("cannot run here")
		require.NoError(f.t, os.Truncate(path, 6<<30))
		keeps("10 MiB")

		f.save(good.Pods)
		f.write(f.static, "web.yaml", "spec: [")
		var err error
		f.Watcher, err = New(f.memory, f.folders, Config{})
		require.NoError(f.t, err)
		keeps("line 1")

		require.NoError(f.t, os.Truncate(f.memory, 6<<30))
		_, err = New(f.memory, f.folders, Config{})
		require.ErrorContains(f.t, err, "256 MiB")
	})
}

func TestOnlyVisibleFilesAreRead(t *testing.T) {
	inBubble(t, func(f fixture) {
		target := f.write(f.static, ".hidden", podYAML("web", "hi"))
		f.write(f.static, "web.yaml~", podYAML("web", "hi"))
		f.write(f.static, "#web.yaml#", podYAML("web", "hi"))
		require.NoError(f.t, os.Mkdir(filepath.Join(f.static, "sub"), 0o700))
		require.Zero(f.t, f.settled())

		pipe := filepath.Join(f.static, "pipe")
		require.NoError(f.t, errors.Join(os.Symlink(target, filepath.Join(f.static, "link.yaml")), syscall.Mkfifo(pipe, 0o600)))
		set := f.settled()
		require.Len(f.t, set.Pods, 1)
		require.Equal(f.t, []Problem{{File: pipe, Cause: "not a regular file"}}, set.Problems)
	})
}

func TestTwoFilesThatNameOnePod(t *testing.T) {
	inBubble(t, func(f fixture) {
		first := f.write(f.ordinary, "y.yaml", podYAML("web", "first"))
		second := f.write(f.ordinary, "a.yaml", podYAML("other", "second"))
		require.Len(f.t, f.settled().Pods, 2)

		f.write(f.ordinary, "a.yaml", podYAML("web", "second"))
		set := f.settled()
		require.Equal(f.t, first, set.Pods[0].File, "the running pod stays")
		require.Equal(f.t, []Problem{{File: second, Cause: "pod default/web is already defined in " + first}}, set.Problems)

		f.rename(first, filepath.Join(f.ordinary, "z.yaml"))
		require.Equal(f.t, set.Pods[0].UID, f.scan().Pods[0].UID, "also under a new name")

		third := f.write(f.static, "web.yaml", podYAML("web", "third"))
		require.Equal(f.t, third, f.settled().Pods[0].File, "a static pod wins")
	})
}

func TestHalfAManifestNeverRuns(t *testing.T) {
	inBubble(t, func(f fixture) {
		half := podYAML("web", "hi")
		whole := half + "    args: [there]\n"
		for range 2 { // as a new file, and over an old one
			before := f.scan()
			f.write(f.static, "web.yaml", half)
			f.scan()
			time.Sleep(900 * time.Millisecond)
			require.Equal(f.t, before, f.scan())
			f.write(f.static, "web.yaml", whole)
			require.Len(f.t, f.settled().Pods[0].Spec.Containers[0].Args, 1)
		}
		f.rename(f.write(f.static, ".new", half), filepath.Join(f.static, "web.yaml"))
		require.Empty(f.t, f.scan().Pods[0].Spec.Containers[0].Args, "a rename does not wait")
	})
}

func TestASwappedFolderChangesNothing(t *testing.T) {
	inBubble(t, func(f fixture) {
		f.write(f.static, "a.yaml", podYAML("web", "hi"))
		before := f.settled().Pods
		require.NoError(f.t, os.RemoveAll(f.static))
		require.Equal(f.t, before, f.scan().Pods)
		time.Sleep(900 * time.Millisecond)

		require.NoError(f.t, os.Mkdir(f.static, 0o700))
		path := f.write(f.static, "b.yaml", podYAML("web", "hi"))
		for range 40 {
			require.Equal(f.t, before[0].UID, f.scan().Pods[0].UID)
			time.Sleep(recheck)
		}

		require.NoError(f.t, os.Remove(path))
		began := time.Now()
		require.Zero(f.t, f.settled())
		require.Equal(f.t, time.Second, time.Since(began))
	})
}

func TestRunFollowsTheFolder(t *testing.T) { requireRunFollows(newFixture(t, Config{})) }

func requireRunFollows(f fixture) {
	ctx, cancel := context.WithCancel(f.t.Context())
	defer cancel()
	var seen []string
	require.NoError(f.t, f.Run(ctx, func(set Set) {
		if len(set.Pods) > 0 {
			seen = append(seen, set.Pods[0].Spec.Containers[0].Command[1])
		}
		if len(seen) == 2 {
			cancel()
		}
		hidden := filepath.Join(f.static, ".new")
		require.NoError(f.t, os.WriteFile(hidden, []byte(podYAML("web", fmt.Sprint("v", len(seen)))), 0o600))
		require.NoError(f.t, os.Rename(hidden, filepath.Join(f.static, "web.yaml")))
	}))
	require.Equal(f.t, []string{"v0", "v1"}, seen)
}

func TestAStuckRunIsUnhealthy(t *testing.T) {
	inBubble(t, func(f fixture) {
		f.folders = nil // inotify's reader would keep virtual time from passing
		require.ErrorContains(f.t, f.Healthy(), "not been read yet")
		ctx, cancel := context.WithCancel(f.t.Context())
		go func() { _ = f.Run(ctx, func(Set) {}) }()
		time.Sleep(time.Hour)
		require.NoError(f.t, f.Healthy())

		cancel()
		synctest.Wait()
		stuck, release := context.WithCancel(f.t.Context())
		defer release()
		go func() { _ = f.Run(stuck, func(Set) { <-stuck.Done() }) }()
		time.Sleep(4 * time.Minute)
		require.ErrorContains(f.t, f.Healthy(), "not been read for 4m")
	})
}
