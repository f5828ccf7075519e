package manifest_test

import (
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// withZeroLimit reports whether this is the test's second run, in a user namespace whose
// own limit of that name is zero. If not, it carries out that run.
func withZeroLimit(t *testing.T, limit string) bool {
	const variable = "PODRIG_ZERO_LIMIT"
	if os.Getenv(variable) != "" {
		return true
	}
	unshare := []string{"--user", "--map-root-user", "sh", "-c", `echo 0 >"/proc/sys/user/$0" && exec "$@"`, limit}
	if out, err := exec.Command("unshare", append(unshare, "true")...).CombinedOutput(); err != nil {
		t.Skipf("a user namespace cannot be made here: %v: %s", err, out)
	}
	cmd := exec.Command("unshare", append(unshare, os.Args[0], "-test.v", "-test.timeout=2m", "-test.run=^"+t.Name()+"$")...)
	cmd.Env = append(os.Environ(), variable+"=1")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "--- PASS: "+t.Name())
	return false
}

func TestWatchPollsWhenInotifyIsUsedUp(t *testing.T) {
	for _, limit := range []string{"max_inotify_instances", "max_inotify_watches"} {
		t.Run(limit, func(t *testing.T) {
			t.Parallel()
			if !withZeroLimit(t, limit) {
				return
			}
			var log strings.Builder
			l, dir, _ := newLoader(t)
			l.Logger = slog.New(slog.NewTextHandler(&log, nil))
			requireWatchFollows(t, l, dir)
			require.Equal(t, 1, strings.Count(log.String(), "level=WARN"), log.String())
			require.Contains(t, log.String(), "fs.inotify")
		})
	}
}
