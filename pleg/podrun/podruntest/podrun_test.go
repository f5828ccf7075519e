package podruntest_test

import (
	"context"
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
		cfg.Report, cfg.NoJitter = n.ControlPlane.Report, true
		pods, err := podrun.New(n.Runtime, n.Store, cfg)
		if err != nil {
			return err
		}
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return pods.Run(ctx) })
		group.Go(func() error { return poll(ctx, n, pods) })
		return group.Wait()
	}
}

func poll(ctx context.Context, n *node, pods *podrun.Runner[spec]) error {
	for tick := time.Tick(3 * time.Second); ctx.Err() == nil; {
		limited, cancel := context.WithTimeout(ctx, 10*time.Second)
		wanted, err := n.ControlPlane.Pods(limited)
		cancel()
		if err == nil {
			if err := pods.Replace(wanted...); err != nil {
				return err
			}
		}
		select {
		case <-tick:
		case <-ctx.Done():
		}
	}
	return nil
}

func TestPodrun(t *testing.T) { podruntest.Test(t, onPodrun(podrun.Config[spec]{}), config{}) }

func TestPodrunUnderAnAPIServer(t *testing.T) {
	podruntest.Test(t, onPodrun(podrun.Config[spec]{ControlPlaneReplaces: true}), config{ControlPlaneReplaces: true})
}

func FuzzPodrun(f *testing.F) { podruntest.Fuzz(f, onPodrun(podrun.Config[spec]{}), config{}) }
