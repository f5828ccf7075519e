//go:build unix

package demo

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/agent"
	"github.com/podrig/podrig/contrib/internal/agent/rig"
	"github.com/podrig/podrig/contrib/internal/rollout"
)

// The exit statuses of `nodeagent rollout`.
const (
	promoted = 0
	fellBack = 3
)

func rolloutScene(ctx context.Context, s *stage) (err error) {
	r, err := rig.Start(ctx, s.dir, agent.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Stop()) }()
	roll := func(pod *v1.Pod, window string, want int) error {
		if err := rig.Put(s.dir, pod); err != nil {
			return err
		}
		var problems strings.Builder
		status := rollout.Main(ctx, []string{
			"--manifest", rig.File(s.dir, pod.Name), "--target-name", pod.Name, "--pods-url", r.URL + "/pods",
			"--manifests-dir", r.StaticDir, "--resource-dir", filepath.Join(s.dir, "revisions"),
			"--fallback-timeout-duration=2s", "--max-timeout=30s", "--poll-period=100ms", "--stability-window=" + window,
		}, narration{s}, &problems)
		if status != want {
			return fmt.Errorf("rollout exited with %d, not %d: %s", status, want, &problems)
		}
		return nil
	}

	s.say("The timeout is 2 s. This revision needs 2.4 s, but it makes progress:")
	slow := rig.Pod("api", rig.Shell("server", rig.Idle))
	for _, name := range []string{"certs", "schema", "cache"} {
		slow.Spec.InitContainers = append(slow.Spec.InitContainers, rig.Shell(name, "sleep 0.8"))
	}
	if err := roll(slow, "300ms", promoted); err != nil {
		return err
	}
	s.say("This one crashes again and again, which is no progress:")
	// On a busy machine a crash can take longer than a short window to show.
	if err := roll(rig.Pod("api", rig.Shell("server", "exit 1")), "10s", fellBack); err != nil {
		return err
	}
	return s.play(r, transition{"revision 1 is back, with its slow start → Running", "api", func() error { return nil }, func(pod v1.Pod) bool {
		return pod.Labels["revision"] == "1" && pod.Status.Phase == v1.PodRunning
	}})
}

// narration indents the lines of a command under the scene's own.
type narration struct{ *stage }

func (n narration) Write(lines []byte) (int, error) {
	for line := range strings.Lines(string(lines)) {
		n.say("  %s", strings.TrimSuffix(line, "\n"))
	}
	return len(lines), nil
}
