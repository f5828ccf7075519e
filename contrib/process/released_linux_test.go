package process_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/process"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
)

// buildReleased builds testdata/released with the code of the release, from git's history.
func buildReleased(t *testing.T) (program string) {
	const release = "0af9fba"
	if err := exec.Command("git", "cat-file", "-e", release).Run(); err != nil && os.Getenv("PODRIG_E2E") != "required" {
		t.Skip("this needs git and the repository's history")
	}
	dir := t.TempDir()
	out, err := exec.Command("sh", "-ec", `git -C ../.. archive "$1" | tar -x -C "$2"
		cp -r testdata/released "$2/contrib"
		GOWORK=off go build -C "$2/contrib" -o "$2/program" ./released`, "sh", release, dir).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return filepath.Join(dir, "program")
}

func TestFolderOfTheReleaseIsAdopted(t *testing.T) {
	program := buildReleased(t)
	leftByTheRelease := func() string {
		dir := t.TempDir()
		t.Cleanup(func() { killAll(t, dir) })
		out, err := exec.Command(program, dir).CombinedOutput()
		require.NoError(t, err, "%s", out)
		return dir
	}

	cfg := process.Config{Adopt: true, MaxLogBytes: 64 << 10, MaxLogFiles: 10}
	f := openIn(t, leftByTheRelease(), cfg).reopen(cfg)
	web, err := f.Inspect(t.Context(), "web")
	require.NoError(t, err)
	require.Equal(t, "name", web.Name)
	require.Len(t, web.Containers, 2)
	first, second := web.Containers[0], web.Containers[1]
	require.Equal(t, []any{3, "first\n"}, []any{first.ExitCode, f.log(first.ID)})
	require.Equal(t, []any{1, "v1", pleg.StateRunning}, []any{second.Attempt, second.Image, second.State})
	require.Equal(t, "StartError", f.main("failed").Reason)
	require.Contains(t, f.main("failed").Message, "podrig-absent")

	require.NoError(t, f.Exec(t.Context(), second.ID, []string{"sh", "-c", `[ "$WORD" = yes ] && touch proceed`}))
	f.await("a whole log", func() bool { return strings.Join(f.parts(second.ID), "") == numbers(50000) })
	require.LessOrEqual(t, len(f.log(second.ID)), cfg.MaxLogBytes)
	f.await("a shell and its sleep, twice", func() bool { return f.usage(eviction.PIDs, "web").Processes == 4 })
	require.NoError(t, f.StopPod(t.Context(), "web", patience))
	require.True(t, f.main("web").ExitCodeUnknown)

	require.NoError(t, f.StopPod(t.Context(), "stopping", 200*time.Millisecond))
	require.Equal(t, "up\nterm\n", f.log(f.main("stopping").ID), "it gets no second SIGTERM")
	requireNoProcessesOf(t, f.dir)

	f = openIn(t, leftByTheRelease(), process.Config{})
	requireNoProcessesOf(t, f.dir)
	left, err := filepath.Glob(filepath.Join(f.dir, "*", "*"))
	require.NoError(t, err)
	require.Empty(t, left)
}
