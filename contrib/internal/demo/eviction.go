//go:build unix

package demo

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/agent"
	"github.com/podrig/podrig/contrib/internal/agent/rig"
	"github.com/podrig/podrig/eviction"
)

// hold is a script that keeps $1 MiB resident: dd fills one block and then
// blocks on a pipe that nothing reads.
const hold = `dd if=/dev/zero bs="$1"M count=1 | sleep 600`

func evictionScene(ctx context.Context, s *stage) (err error) {
	if runtime.GOOS != "linux" {
		s.say("skipped: measuring memory needs Linux")
		return nil
	}
	const budget, threshold, staticSize = 256, 64, 128 // MiB
	cfg := agent.Config{MemoryBudget: budget << 20}
	cfg.Eviction.Settings.Hard = eviction.Thresholds{eviction.AllocatableMemoryAvailable: {Quantity: threshold << 20}}
	r, err := rig.Start(ctx, s.dir, cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Stop()) }()
	s.say("all pods may use %d MiB; one is evicted when under %d MiB is left", budget, threshold)

	proxy := rig.Pod("proxy", rig.Shell("main", hold, fmt.Sprint(staticSize)))
	// The leak stops at the budget, so that a failed eviction harms nothing.
	leak := rig.Pod("leak", rig.Shell("main", `for i in 1 2 3 4 5 6 7 8; do `+hold+` & sleep 0.2; done; wait`, "16"))
	var victim v1.Pod
	err = s.play(r,
		transition{
			fmt.Sprintf("static BestEffort pod, holding %d MiB → Running", staticSize), "proxy",
			func() error { return rig.Put(r.StaticDir, proxy) }, rig.InPhase(v1.PodRunning),
		},
		transition{
			"ordinary pod, growing by 80 MiB/s → Evicted", "leak",
			func() error { return rig.Put(r.PodDir, leak) },
			func(pod v1.Pod) bool {
				victim = pod
				return pod.Status.Reason == eviction.ReasonEvicted && pod.Status.Phase == v1.PodPending
			},
		},
	)
	if err != nil {
		return err
	}
	s.say("%s", victim.Status.Message)
	_, err = r.Await("proxy", func(pod v1.Pod) bool {
		return pod.Status.ContainerStatuses[0].Ready && pod.Status.ContainerStatuses[0].RestartCount == 0
	})
	if err == nil {
		s.say("the larger static pod lives on, with no restart")
	}
	return err
}
