//go:build unix

package demo

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/agent"
	"github.com/podrig/podrig/contrib/internal/agent/rig"
)

// transition is something done to a pod, and what /pods shows as a result.
type transition struct {
	says  string
	pod   string
	do    func() error
	shows func(v1.Pod) bool
}

// play times each transition from the deed to its result.
func (s *stage) play(r *rig.Rig, transitions ...transition) error {
	for _, t := range transitions {
		began := time.Now()
		if err := t.do(); err != nil {
			return err
		}
		if _, err := r.Await(t.pod, t.shows); err != nil {
			return err
		}
		s.took(time.Since(began), "%s", t.says)
	}
	return nil
}

func podsScene(ctx context.Context, s *stage) (err error) {
	r, err := rig.Start(ctx, s.dir, agent.Config{RelistPeriod: 5 * time.Second})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Stop()) }()

	// The pod crashes when something opens its pipe.
	pipe := filepath.Join(s.dir, "crash")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		return err
	}
	version := func(v string) func() error {
		pod := rig.Pod("web", rig.Shell("server", `trap 'exit 0' TERM; cat "$1" & wait; exit 1`, pipe))
		pod.Labels = map[string]string{"version": v}
		return func() error { return rig.Put(r.StaticDir, pod) }
	}
	running := func(v string, restarts int32) func(v1.Pod) bool {
		return func(pod v1.Pod) bool {
			return pod.Labels["version"] == v &&
				pod.Status.ContainerStatuses[0].Ready && pod.Status.ContainerStatuses[0].RestartCount == restarts
		}
	}
	return s.play(r,
		transition{"manifest written → Running", "web", version("1"), running("1", 0)},
		transition{"process crashes → restarted", "web", func() error { return r.Until(knock(pipe)) }, running("1", 1)},
		transition{"manifest changed → old pod ended, successor Running", "web", version("2"), running("2", 0)},
		transition{"manifest removed → gone, once it has stayed away for a second", "web", func() error { return os.Remove(rig.File(r.StaticDir, "web")) }, rig.Gone},
	)
}

// knock opens and closes a pipe. It fails, and does not block, with no reader.
func knock(pipe string) func() error {
	return func() error {
		f, err := os.OpenFile(pipe, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		return f.Close()
	}
}
