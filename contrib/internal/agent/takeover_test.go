//go:build unix

package agent_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/internal/agent"
	"github.com/podrig/podrig/contrib/internal/agent/rig"
)

func TestAFolderWithAnUnreadableRecordIsReportedAndRemoved(t *testing.T) {
	dir := t.TempDir()
	pods := filepath.Join(dir, "state", "pods")
	for name, record := range map[string]string{"pod-cut": `{"pod":`, "pod-empty": "", "pod-null": "null", "not-ours": ""} {
		require.NoError(t, os.MkdirAll(filepath.Join(pods, name, "logs"), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(pods, name, "pod.json"), []byte(record), 0o600))
	}
	var log bytes.Buffer
	r, err := rig.Start(t.Context(), dir, agent.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	require.NoError(t, err)
	require.NoError(t, r.Until(func() error {
		if left, _ := filepath.Glob(filepath.Join(pods, "*")); len(left) > 1 {
			return fmt.Errorf("%v are left", left)
		}
		return nil
	}))
	require.NoError(t, r.Stop())

	left, err := filepath.Glob(filepath.Join(pods, "*"))
	require.NoError(t, err)
	require.Equal(t, []string{filepath.Join(pods, "not-ours")}, left)
	for _, name := range []string{"pod-cut", "pod-empty", "pod-null"} {
		require.Contains(t, log.String(), filepath.Join("pods", name, "pod.json"))
	}
}
