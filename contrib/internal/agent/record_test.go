//go:build unix

package agent_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/agent"
	"github.com/podrig/podrig/contrib/internal/agent/rig"
)

// The next agent needs the file's name to keep the pod if the file is broken.
func TestTheSavedPodFollowsARename(t *testing.T) {
	f := start(t, agent.Config{})
	f.put(f.StaticDir, rig.Pod("web", f.shell("main", polite("one"))))
	pod := f.await("web", rig.InPhase(v1.PodRunning))
	require.NoError(t, os.Rename(rig.File(f.StaticDir, "web"), filepath.Join(f.StaticDir, "renamed.yaml")))
	require.NoError(t, f.Until(func() error {
		record, _ := os.ReadFile(filepath.Join(f.StateDir, "pods", "pod-"+string(pod.UID), "pod.json"))
		if !strings.Contains(string(record), "renamed.yaml") {
			return fmt.Errorf("the record is %s", record)
		}
		return nil
	}))
	f.awaitJournal("one")
}
