package manifest_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/unshare"
)

func TestWatchPollsWhenInotifyIsUsedUp(t *testing.T) {
	for _, limit := range []string{"max_inotify_instances", "max_inotify_watches"} {
		t.Run(limit, func(t *testing.T) {
			t.Parallel()
			// Each user namespace has its own limits.
			if !unshare.Inside(t, "echo 0 >/proc/sys/user/"+limit) {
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
