//go:build unix

package process_test

import (
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/process"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/unshare"
)

// parts returns the contents of an instance's log files, oldest first.
func (f fixture) parts(id string) (parts []string) {
	for path := f.LogFile(id); ; path = fmt.Sprint(f.LogFile(id), ".", len(parts)) {
		data, err := os.ReadFile(path)
		if err != nil {
			slices.Reverse(parts)
			return parts
		}
		parts = append(parts, string(data))
	}
}

func numbers(last int) string {
	var text strings.Builder
	for i := range last {
		fmt.Fprintln(&text, i+1)
	}
	return text.String()
}

func TestLogKeepsItsNewestParts(t *testing.T) {
	bothWays(t, func(t *testing.T, cfg process.Config) {
		for _, size := range []int{100, 10_000} {
			cfg.MaxLogBytes, cfg.MaxLogFiles = size, 3
			f := open(t, cfg)
			c := shell("seq 20000")
			c.LogDir = t.TempDir()
			id := f.start("pod", c)
			f.awaitExit("pod")

			parts := f.parts(id)
			require.Len(t, parts, 3)
			for _, part := range parts {
				require.LessOrEqual(t, len(part), size)
			}
			kept := strings.Join(parts, "")
			require.Greater(t, len(kept), size)
			require.True(t, strings.HasSuffix(numbers(20000), kept), "the parts are the end of the output")
			require.EqualValues(t, 3, f.usage(eviction.EphemeralStorage, "pod").Local.Inodes)

			require.NoError(t, f.Remove(t.Context(), id))
			left, err := os.ReadDir(c.LogDir)
			require.NoError(t, err)
			require.Empty(t, left)
		}
	})
}

func TestRotationUnderAWriterLosesNothing(t *testing.T) {
	bothWays(t, func(t *testing.T, cfg process.Config) {
		cfg.MaxLogBytes, cfg.MaxLogFiles = 256<<10, 1000
		f := open(t, cfg)
		// It writes until it has seen a rotation.
		logs := filepath.Join(f.dir, "logs", "pod", "main")
		id := f.start("pod", shell(`i=0; more=5000
			while [ $more -gt 0 ]; do echo $((i += 1)); [ -e "$1/0.log.1" ] && more=$((more - 1)); done`, logs))
		f.awaitExit("pod")
		all := strings.Join(f.parts(id), "")
		require.Greater(t, len(all), cfg.MaxLogBytes)
		require.True(t, all == numbers(strings.Count(all, "\n")), "no line is lost or doubled")
	})
}

func TestLogGoesOnWhateverHappensToItsFile(t *testing.T) {
	for _, harm := range []string{`rm "$1/0.log"`, `mv "$1/0.log" "$1/moved"`, `: >"$1/0.log"`, `rm -r "$1"`} {
		f := open(t, process.Config{})
		logs := t.TempDir()
		c := shell(`echo one; until [ -s "$1/0.log" ]; do sleep 0.01; done; `+harm+`; echo two`, logs)
		c.LogDir = logs
		id := f.start("pod", c)
		f.awaitExit("pod")
		require.Equal(t, "two\n", f.log(id), harm)
	}
}

func TestWritingToDevStderrKeepsTheLog(t *testing.T) {
	f := open(t, process.Config{})
	f.awaitLog(f.start("pod", shell("echo one; echo two >/dev/stderr")), "one\ntwo\n")
}

func TestFullDiskDoesNotBlockTheCommand(t *testing.T) {
	requireLinux(t)
	if !unshare.Inside(t, "") {
		return
	}
	c := shell("head -c 1000000 /dev/zero")
	c.LogDir = t.TempDir()
	require.NoError(t, exec.Command("mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", c.LogDir).Run())
	defer func() { require.NoError(t, exec.Command("umount", c.LogDir).Run()) }()
	var warnings strings.Builder
	f := open(t, process.Config{NoCgroup: true, Logger: slog.New(slog.NewTextHandler(&warnings, nil))})
	f.start("pod", c)
	require.Zero(t, f.awaitExit("pod").ExitCode)
	require.Equal(t, 1, strings.Count(warnings.String(), "no space left"))
}
