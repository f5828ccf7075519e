//go:build unix

package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/internal/agent"
	"github.com/podrig/podrig/contrib/internal/agent/rig"
)

// TestMain lets a test run this binary as nodeagent.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_NODEAGENT") != "" {
		main()
	}
	os.Exit(m.Run())
}

func command(t *testing.T, args ...string) (status int, stdout, stderr string) {
	var out, errOut bytes.Buffer
	status = dispatch(t.Context(), args, &out, &errOut)
	return status, out.String(), errOut.String()
}

func TestDemo(t *testing.T) {
	status, stdout, stderr := command(t, "demo")
	require.Zero(t, status, stderr)
	require.Contains(t, stdout, "manifest removed → gone")
}

func TestHelp(t *testing.T) {
	for args, want := range map[string]string{
		"--help": "nodeagent rollout", "run --help": "-eviction-hard", "help demo": "eviction",
	} {
		status, stdout, _ := command(t, strings.Fields(args)...)
		require.Zero(t, status, args)
		require.Contains(t, stdout, want)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, errors.Join(os.MkdirAll(".state/pods", 0o700), os.Symlink(".state", "link")))
	const run = "run --static-dir . --state-dir .state --listen 127.0.0.1:0 "
	for args, want := range map[string]string{
		"walk":                       `unknown command "walk"`,
		"demo nothing":               `no scene is called "nothing"`,
		"run":                        "--static-dir or --pod-dir is required",
		"run --static-dir missing":   "missing: no such file",
		"run --static-dir . --adopt": "needs --state-dir",
		"why":                        "name a pod",
		"logs web -f extra":          `unexpected argument "extra"`,
		run + "--node-labels a":      "want KEY=VALUE",
		run + "--relist-period 1":    "a time has a unit",
		run + "--state-dir link --pod-dir .state/pods": "among the agent's own files",
		run + "extra":              `unexpected argument "extra"`,
		run + "--pod-dir .":        "the same folder",
		run + "--relist-period 0s": "--relist-period is 0s",
		run + "--runtime docker":   `runtime "docker"`,
		run + "--memory-budget 1m": "under 1Mi",

		run + "--eviction-hard memory.available<100MB": "100MB",
		run + "--eviction-soft memory.available<1Gi":   "grace period",
	} {
		status, _, stderr := command(t, strings.Fields(args)...)
		require.NotZero(t, status, args)
		require.Contains(t, stderr, want)
	}
}

func TestPodsWhyAndLogs(t *testing.T) {
	r, err := rig.Start(t.Context(), t.TempDir(), agent.Config{RestartBackoff: time.Hour})
	require.NoError(t, err)
	defer func() { require.NoError(t, r.Stop()) }()
	require.NoError(t, rig.Put(r.PodDir, rig.Pod("web", rig.Shell("main", "echo one; echo two; exit 7"))))
	require.NoError(t, rig.Put(r.PodDir, rig.Pod("empty")))
	ask := func(args string) (int, string, string) {
		return command(t, append(strings.Fields(args), "--address", r.URL)...)
	}
	require.Eventually(t, func() bool {
		_, table, _ := ask("pods")
		return strings.Contains(strings.Join(strings.Fields(table), " "), "default/web 0/1 CrashLoopBackOff 1")
	}, time.Minute, 10*time.Millisecond)

	_, story, _ := ask("why web")
	require.Contains(t, story, "BackOff")
	_, output, _ := ask("logs default/web -p --tail 1")
	require.Equal(t, "two\n", output)
	status, _, problem := ask("why empty")
	require.Equal(t, exitFailed, status)
	require.Contains(t, problem, "a pod needs a container")

	require.NoError(t, os.Remove(filepath.Join(r.StateDir, "podrun", "access.json")))
	_, _, problem = ask("logs web")
	require.Contains(t, problem, "who may read the agent's state folder")
}

func TestNoProcessOutlivesTheAgent(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		dir, path := t.TempDir(), filepath.Join(t.TempDir(), "pipe")
		require.NoError(t, syscall.Mkfifo(path, 0o600))
		script := `exec 3>"$1"; sleep 600 & sleep 0.2; echo >&3; wait`
		require.NoError(t, rig.Put(dir, rig.Pod("web", rig.Shell("main", script, path))))
		agent := exec.CommandContext(t.Context(), os.Args[0],
			"run", "--static-dir", dir, "--state-dir", t.TempDir(), "--listen", "127.0.0.1:0")
		agent.Env, agent.Stderr = append(os.Environ(), "RUN_AS_NODEAGENT=1"), t.Output()
		require.NoError(t, agent.Start())

		pipe, err := os.Open(path)
		require.NoError(t, err)
		defer pipe.Close()
		_, err = pipe.Read(make([]byte, 1))
		require.NoError(t, err)
		require.NoError(t, agent.Process.Signal(signal))
		require.Equal(t, signal == syscall.SIGTERM, agent.Wait() == nil)

		// The pipe ends when the last process that holds it does.
		_ = pipe.SetDeadline(time.Now().Add(time.Minute)) // not on every system
		_, err = io.ReadAll(pipe)
		require.NoError(t, err, signal)
	}
}
