package planted

import (
	"encoding/json"
	"flag"
	"fmt"
	"go/format"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var planted = flag.Bool("planted", false, "run TestEachBugIsFound, which builds three tests with the bugs in them")

func TestEachBugHasItsPlace(t *testing.T) {
	for path, source := range plant(t) {
		_, err := format.Source([]byte(source))
		require.NoError(t, err, path)
	}
}

const maxStory = 20

var (
	storyLine  = regexp.MustCompile(`(?m)^ +\d+\.\d{3}s  .*$`)
	brokenRule = regexp.MustCompile(`BROKEN: .*`)
	replayLine = regexp.MustCompile(`replay: (PODRUNTEST_REPLAY=\w+) `)
)

func TestEachBugIsFound(t *testing.T) {
	if !*planted {
		t.Skip("slow; ask for it with -planted")
	}
	overlay, programs := writeOverlay(t), map[test]string{}
	run := func(test test, env ...string) (out string, cpu time.Duration, err error) {
		cmd := exec.CommandContext(t.Context(), programs[test], "-test.run=^"+test.name+"$", "-test.cpu=1")
		cmd.Env = append(os.Environ(), env...)
		text, err := cmd.CombinedOutput()
		return string(text), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), err
	}
	for _, test := range []test{onPodrun, byHand, inSim} {
		programs[test] = filepath.Join(t.TempDir(), "planted.test")
		build := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-c", "-o", programs[test], test.pkg)
		build.Dir = root
		built, err := build.CombinedOutput()
		require.NoError(t, err, "%s", built)
		out, _, err := run(test, "PODRUNTEST_SEEDS=20")
		require.NoError(t, err, "with no bug switched on:\n%s", out)
	}
	for _, bug := range bugs {
		t.Run(bug.name, func(t *testing.T) {
			on := "PODRIG_PLANTED=" + bug.name
			env := []string{on}
			if bug.test == inSim { // some of these need a rare scenario
				env = append(env, "PODRUNTEST_SEEDS=1000")
			}
			out, cpu, err := run(bug.test, env...)
			require.Error(t, err, "the test passed")
			replay, story := replayLine.FindStringSubmatch(out), storyLine.FindAllString(out, -1)
			require.NotNil(t, replay, out)
			t.Logf("found and shrunk in %.2f s of CPU, as a story of %d lines:\n%s", cpu.Seconds(), len(story), out)
			if bug.test != inSim { // whose stories have a rollout in them
				require.LessOrEqual(t, len(story), maxStory)
			}

			// Goroutines that wake in one instant run in any order, so a replay may need more tries.
			var again string
			for try := 0; try < 20 && brokenRule.FindString(again) != brokenRule.FindString(out); try++ {
				again, _, _ = run(bug.test, on, replay[1])
			}
			require.Equal(t, brokenRule.FindString(out), brokenRule.FindString(again), "the replay differs:\n%s", again)
		})
	}
}

// writeOverlay returns the path of a file for go's -overlay flag.
func writeOverlay(t *testing.T) string {
	dir, replace := t.TempDir(), map[string]string{}
	for path, source := range plant(t) {
		replace[path] = filepath.Join(dir, fmt.Sprint(len(replace), ".go"))
		require.NoError(t, os.WriteFile(replace[path], []byte(source), 0o600))
	}
	data, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	require.NoError(t, err)
	overlay := filepath.Join(dir, "overlay.json")
	require.NoError(t, os.WriteFile(overlay, data, 0o600))
	return overlay
}
