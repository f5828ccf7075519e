package podruntest_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
)

type (
	spec   = struct{}
	node   = podruntest.Node[spec]
	config = podruntest.Config[spec]
)

// onPodrun returns the plainest agent: it polls the control plane, and gives the pods to a Runner.
func onPodrun(cfg podrun.Config[spec]) podruntest.Agent[spec] {
	return func(ctx context.Context, n *node) error {
		cfg := cfg
		cfg.Report = n.ControlPlane.Report
		return runPods(ctx, n, cfg, nil)
	}
}

// runPods passes each pod through alter, unless that is nil.
func runPods(ctx context.Context, n *node, cfg podrun.Config[spec], alter func(*podrun.Pod[spec])) error {
	cfg.NoJitter = true
	pods, err := podrun.New(n.Runtime, n.Store, cfg)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return pods.Run(ctx) })
	group.Go(func() error {
		for tick := time.Tick(3 * time.Second); ctx.Err() == nil; {
			if err := poll(ctx, n, pods, alter); err != nil {
				return err
			}
			select {
			case <-tick:
			case <-ctx.Done():
			}
		}
		return nil
	})
	return group.Wait()
}

func poll(ctx context.Context, n *node, pods *podrun.Runner[spec], alter func(*podrun.Pod[spec])) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	wanted, err := n.ControlPlane.Pods(ctx)
	if err != nil {
		return nil // the next poll may do better
	}
	for i := 0; i < len(wanted) && alter != nil; i++ {
		wanted[i].Containers = slices.Clone(wanted[i].Containers)
		alter(&wanted[i])
	}
	return pods.Replace(wanted...)
}

func TestPodrun(t *testing.T) { podruntest.Test(t, onPodrun(podrun.Config[spec]{}), config{}) }

func TestPodrunUnderAnAPIServer(t *testing.T) {
	podruntest.Test(t, onPodrun(podrun.Config[spec]{ControlPlaneReplaces: true}), config{ControlPlaneReplaces: true, SeedsOnly: true})
}

func FuzzPodrun(f *testing.F) { podruntest.Fuzz(f, onPodrun(podrun.Config[spec]{}), config{}) }
