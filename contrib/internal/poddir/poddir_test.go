//go:build linux

package poddir_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/poddir"
	"github.com/podrig/podrig/internal/unshare"
	"github.com/podrig/podrig/pleg"
)

func open(t *testing.T) (*poddir.State, poddir.Pod) {
	state, err := poddir.Open(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { _ = state.Close() })
	pod := state.Pod("a/../b")
	require.NoError(t, pod.Create())
	return state, pod
}

func write(t *testing.T, size int, elements ...string) string {
	path := filepath.Join(elements...)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, make([]byte, size), 0o600))
	return path
}

func TestOnlyTheAgentsFoldersAreListedAndRemoved(t *testing.T) {
	state, _ := open(t)
	write(t, 1, state.Pod("released").Path("pod.json"))
	write(t, 1, state.Pod("released").Logs(), "main", "0.log")
	theirs := []string{write(t, 1, state.Path(), "pods", "pod-web.yaml"), write(t, 1, state.Pod("db").Path("pod.json"))}

	ids, err := state.Pods()
	require.NoError(t, err)
	require.Equal(t, []pleg.PodID{"a/../b", "released"}, ids)
	require.ErrorContains(t, state.Pod("db").Create(), "did not make")
	for _, id := range append(ids, "web.yaml", "db") {
		require.NoError(t, state.Pod(id).Remove())
	}
	left, err := os.ReadDir(filepath.Join(state.Path(), "pods"))
	require.NoError(t, err)
	require.Len(t, left, 2)
	for _, file := range theirs {
		require.FileExists(t, file)
	}

	_, err = poddir.Open(state.Path())
	require.ErrorContains(t, err, "in use")
}

func TestAnInstanceTakesOnlyItsOwnLogs(t *testing.T) {
	_, pod := open(t)
	rotated, other := write(t, 1, pod.Logs(), "main", "1.log.2026"), write(t, 1, pod.Logs(), "main", "10.log")
	require.NoError(t, pod.RemoveInstance("main", 1))
	require.NoFileExists(t, rotated)
	require.FileExists(t, other)
}

func TestVolumes(t *testing.T) {
	if !unshare.Inside(t, "") {
		return
	}
	_, pod := open(t)
	disk, err := pod.EmptyDir("disk", nil)
	require.NoError(t, err)
	require.NoError(t, os.Chmod(disk, 0o750))
	memory, err := pod.MemoryDir("memory", nil, 1<<20)
	require.NoError(t, err)
	inMemory := write(t, 1<<19, memory, "data")
	require.ErrorIs(t, os.WriteFile(filepath.Join(memory, "more"), make([]byte, 1<<20), 0o600), syscall.ENOSPC)

	// A second start changes nothing.
	_, err = pod.MemoryDir("memory", nil, 1<<20)
	require.NoError(t, err)
	require.FileExists(t, inMemory)
	_, err = pod.EmptyDir("disk", nil)
	require.NoError(t, err)
	part, err := pod.SubPath(disk, "new/folder", "main", 0)
	require.NoError(t, err)
	info, err := os.Stat(part)
	require.NoError(t, err)
	require.Equal(t, fs.ModeDir|0o750, info.Mode())

	outside := write(t, 1, t.TempDir(), "file")
	require.NoError(t, os.Symlink(filepath.Dir(outside), filepath.Join(disk, "link")))
	for _, subPath := range []string{"link", "link/file", "link/new"} {
		_, err = pod.SubPath(disk, subPath, "main", 1)
		require.Error(t, err, subPath)
	}
	_, err = pod.SubPath(filepath.Dir(outside), "file", "main", 1)
	require.NoError(t, err)

	write(t, 1<<16, part, "data")
	write(t, 1<<17, pod.Logs(), "main", "0.log")
	all, parts, err := pod.Measure(t.Context())
	require.NoError(t, err)
	require.InDelta(t, 1<<16, parts.Volumes["disk"], 1<<14)
	require.InDelta(t, 1<<17, parts.Containers["main"], 1<<14)
	require.Equal(t, parts.Volumes["disk"]+parts.Containers["main"], all.Bytes)

	require.NoError(t, pod.Remove())
	require.NoDirExists(t, pod.Path())
	require.FileExists(t, outside)
}

func TestGiveToGroup(t *testing.T) {
	volume, outside := t.TempDir(), write(t, 1, t.TempDir(), "file")
	file := write(t, 1, volume, "folder", "file")
	require.NoError(t, os.Symlink(outside, filepath.Join(volume, "link")))
	mode := func(path string) fs.FileMode {
		info, err := os.Stat(path)
		require.NoError(t, err)
		return info.Mode()
	}
	security := &v1.PodSecurityContext{FSGroup: new(int64(os.Getgid())), FSGroupChangePolicy: new(v1.FSGroupChangeOnRootMismatch)}
	require.NoError(t, poddir.GiveToGroup(t.Context(), volume, security, false))
	require.Equal(t, []fs.FileMode{0o660, fs.ModeDir | fs.ModeSetgid | 0o770, 0o600}, []fs.FileMode{mode(file), mode(filepath.Dir(file)), mode(outside)})

	require.NoError(t, os.Chmod(file, 0o600))
	require.NoError(t, poddir.GiveToGroup(t.Context(), volume, security, false))
	require.Equal(t, fs.FileMode(0o600), mode(file))
}

func TestPodsThatOutliveTheirAgentKeepItsFolder(t *testing.T) {
	state, pod := open(t)
	require.NoError(t, state.Claim("as processes", false))
	require.NoError(t, state.Claim("as containers", true), "those processes ended with their agent")
	require.NoError(t, state.Claim("as containers", true))
	require.ErrorContains(t, state.Claim("as processes", false), "were run as containers, and would now run a second time as processes")

	require.NoError(t, pod.Remove())
	require.NoError(t, state.Claim("as processes", false))
	require.NoError(t, pod.Create())
	require.NoError(t, state.Claim("in a third way", false))
}
