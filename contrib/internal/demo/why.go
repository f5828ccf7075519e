//go:build unix

package demo

import (
	"context"
	"errors"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/agent"
	"github.com/podrig/podrig/contrib/internal/agent/rig"
)

func whyScene(ctx context.Context, s *stage) (err error) {
	r, err := rig.Start(ctx, s.dir, agent.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Stop()) }()

	old := rig.Pod("web", rig.Shell("server", rig.Idle))
	old.Spec.Containers[0].Lifecycle = &v1.Lifecycle{PreStop: &v1.LifecycleHandler{Sleep: &v1.SleepAction{Seconds: 3}}}
	if err := s.play(r, transition{"a pod with a slow preStop hook → Running", "web", func() error { return rig.Put(r.PodDir, old) }, rig.InPhase(v1.PodRunning)}); err != nil {
		return err
	}
	s.say("Its manifest changes, and the new pod does not start. This is `nodeagent why web`:")
	if err := rig.Put(r.PodDir, rig.Pod("web", rig.Shell("server", rig.Idle))); err != nil {
		return err
	}
	return r.Until(func() error {
		answer, err := r.Get("/debug/pods?pod=web")
		for line := range strings.Lines(string(answer)) {
			if strings.Contains(line, "predecessor") && strings.Contains(line, "preStop") {
				s.say("  %s", strings.TrimSpace(line))
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("the answer does not name the hook: %s", answer))
	})
}
