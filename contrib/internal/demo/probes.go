//go:build unix

package demo

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/agent"
	"github.com/podrig/podrig/contrib/internal/agent/rig"
)

// probesScene has two files stand for a server's health, which its probes look for.
func probesScene(ctx context.Context, s *stage) (err error) {
	r, err := rig.Start(ctx, s.dir, agent.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Stop()) }()

	warm, hung := filepath.Join(s.dir, "warm"), filepath.Join(s.dir, "hung")
	probe := func(command ...string) *v1.Probe {
		return &v1.Probe{
			ProbeHandler:  v1.ProbeHandler{Exec: &v1.ExecAction{Command: command}},
			PeriodSeconds: 1, TimeoutSeconds: 10, FailureThreshold: 1,
		}
	}
	server := rig.Shell("server", `rm -f "$1"; `+rig.Idle, hung)
	server.ReadinessProbe = probe("test", "-e", warm)
	server.LivenessProbe = probe("test", "!", "-e", hung)

	create := func(path string) func() error {
		return func() error { return os.WriteFile(path, nil, 0o600) }
	}
	shows := func(ready bool, restarts int32) func(v1.Pod) bool {
		return func(pod v1.Pod) bool {
			return pod.Status.Phase == v1.PodRunning &&
				pod.Status.ContainerStatuses[0].Ready == ready && pod.Status.ContainerStatuses[0].RestartCount == restarts
		}
	}
	s.say("Its readiness and liveness are probed once a second.")
	return s.play(r,
		transition{"manifest written → Running, and not Ready", "web", func() error { return rig.Put(r.StaticDir, rig.Pod("web", server)) }, shows(false, 0)},
		transition{"it has warmed up → Ready", "web", create(warm), shows(true, 0)},
		transition{"it hangs → restarted, and Ready again", "web", create(hung), shows(true, 1)},
	)
}
