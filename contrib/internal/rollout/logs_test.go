//go:build unix

package rollout_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/internal/agent"
	"github.com/podrig/podrig/contrib/internal/agent/rig"
	"github.com/podrig/podrig/contrib/internal/rollout"
)

func TestAFailedRevisionsLogIsFoundOnARealAgent(t *testing.T) {
	n := &node{t: t, dir: t.TempDir()}
	r, err := rig.Start(t.Context(), n.dir, agent.Config{})
	require.NoError(t, err)
	defer func() { require.NoError(t, r.Stop()) }()
	n.url = r.URL + "/pods"
	roll := func(script string, status int, text string, flag string) {
		require.NoError(t, rig.Put(n.dir, rig.Pod("app", rig.Shell("main", script))))
		n.expect(status, text, "--manifest", rig.File(n.dir, "app"), "--manifests-dir", r.StaticDir, "--poll-period=50ms", "--max-restarts=1", flag)
	}
	roll(rig.Idle, rollout.ExitPromoted, "promoted revision 1", "--stability-window=0")
	roll("echo no such flag; exit 1", rollout.ExitFellBack, "fell back to revision 1", "--stability-window=1m")

	kept, err := os.ReadFile(filepath.Join(n.dir, "r/app-last-failure.log"))
	require.NoError(t, err)
	require.Contains(t, string(kept), "no such flag")
}
