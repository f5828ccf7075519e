//go:build linux

package e2e_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/agent"
	"github.com/podrig/podrig/contrib/internal/agent/rig"
	"github.com/podrig/podrig/internal/unshare"
)

func TestDeletedPodSparesWhatIsMountedInItsVolume(t *testing.T) {
	t.Parallel()
	if !unshare.Inside(t, "") {
		return
	}
	source := t.TempDir()
	kept := filepath.Join(source, "kept")
	require.NoError(t, os.WriteFile(kept, nil, 0o600))
	r, err := rig.Start(t.Context(), t.TempDir(), agent.Config{})
	require.NoError(t, err)
	defer func() { require.NoError(t, r.Stop()) }()

	pod := rig.Pod("web", rig.Shell("main", rig.Idle))
	pod.Spec.Volumes = []v1.Volume{{Name: "scratch", VolumeSource: v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{}}}}
	require.NoError(t, rig.Put(r.PodDir, pod))
	running, err := r.Await("web", rig.InPhase(v1.PodRunning))
	require.NoError(t, err)
	folder := filepath.Join(r.StateDir, "pods", "pod-"+string(running.UID))
	target := filepath.Join(folder, "volumes", "scratch", "mounted")
	require.NoError(t, os.Mkdir(target, 0o700))
	require.NoError(t, syscall.Mount(source, target, "", syscall.MS_BIND, ""))

	require.NoError(t, os.Remove(rig.File(r.PodDir, "web")))
	require.NoError(t, r.Until(func() error {
		state, err := r.Get("/debug/state")
		if !strings.Contains(string(state), syscall.EBUSY.Error()) {
			return errors.Join(err, errors.New("the failed cleanup is not shown in "+string(state)))
		}
		return nil
	}))
	require.FileExists(t, kept)

	require.NoError(t, syscall.Unmount(target, 0))
	require.NoError(t, r.Until(func() error {
		if _, err := os.Stat(folder); err == nil {
			return errors.New("the cleanup has not been retried")
		}
		return nil
	}))
	require.FileExists(t, kept)
}
