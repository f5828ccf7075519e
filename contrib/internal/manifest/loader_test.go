//go:build unix

package manifest_test

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/manifest"
	"github.com/podrig/podrig/contrib/kube"
)

func newLoader(t *testing.T) (l *manifest.Loader, static, ordinary string) {
	static, ordinary = t.TempDir(), t.TempDir()
	folders := []manifest.Folder{{Path: ordinary}, {Path: static, Static: true}}
	return manifest.NewLoader(folders, func(*v1.Pod) error { return nil }), static, ordinary
}

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestBrokenFileKeepsItsPod(t *testing.T) {
	l, dir, _ := newLoader(t)
	path := write(t, dir, "web.yaml", podYAML("web", "hi"))
	good := l.Scan()
	require.Len(t, good.Pods, 1)

	write(t, dir, "web.yaml", "spec: [")
	broken := l.Scan()
	require.Equal(t, good.Pods, broken.Pods)
	require.Equal(t, path, broken.Problems[0].File)

	require.NoError(t, os.Truncate(path, kube.MaxManifestSize+1))
	huge := l.Scan()
	require.Equal(t, good.Pods, huge.Pods)
	require.Contains(t, huge.Problems[0].Cause, "10 MiB")

	restarted := manifest.NewLoader([]manifest.Folder{{Path: dir, Static: true}}, nil)
	restarted.Remember(good.Pods[0])
	require.Equal(t, good.Pods, restarted.Scan().Pods)
}

func TestOnlyVisibleFilesAreRead(t *testing.T) {
	l, dir, _ := newLoader(t)
	target := write(t, dir, ".hidden", podYAML("web", "hi"))
	require.NoError(t, os.Mkdir(filepath.Join(dir, "sub"), 0o700))
	require.Zero(t, l.Scan())

	require.NoError(t, os.Symlink(target, filepath.Join(dir, "link.yaml")))
	require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	set := l.Scan()
	require.Len(t, set.Pods, 1)
	require.Equal(t, []manifest.Problem{{File: filepath.Join(dir, "pipe"), Cause: "not a regular file"}}, set.Problems)
}

func TestTwoFilesThatNameOnePod(t *testing.T) {
	l, static, ordinary := newLoader(t)
	first := write(t, ordinary, "z.yaml", podYAML("web", "first"))
	second := write(t, ordinary, "a.yaml", podYAML("other", "second"))
	require.Len(t, l.Scan().Pods, 2)

	write(t, ordinary, "a.yaml", podYAML("web", "second"))
	set := l.Scan()
	require.Equal(t, first, set.Pods[0].File, "the running pod stays")
	require.Equal(t, []manifest.Problem{{File: second, Cause: "pod default/web is already defined in " + first}}, set.Problems)

	third := write(t, static, "web.yaml", podYAML("web", "third"))
	set = l.Scan()
	require.Equal(t, third, set.Pods[0].File, "a static pod wins")
	require.Len(t, set.Problems, 2)
}

func TestWatchFollowsTheFolder(t *testing.T) {
	l, dir, _ := newLoader(t)
	requireWatchFollows(t, l, dir)
}

func requireWatchFollows(t *testing.T, l *manifest.Loader, dir string) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var seen []string
	require.NoError(t, l.Watch(ctx, func(set manifest.Set) {
		word := "none"
		if len(set.Pods) > 0 {
			word = set.Pods[0].Spec.Containers[0].Command[1]
		}
		if len(seen) > 0 && seen[len(seen)-1] == word {
			return
		}
		switch seen = append(seen, word); len(seen) {
		case 1:
			write(t, dir, "web.yaml", podYAML("web", "one"))
		case 2:
			write(t, dir, "web.yaml", podYAML("web", "two"))
		case 3:
			require.NoError(t, os.Remove(filepath.Join(dir, "web.yaml")))
		default:
			cancel()
		}
	}))
	require.Equal(t, []string{"none", "one", "two", "none"}, seen)
}
