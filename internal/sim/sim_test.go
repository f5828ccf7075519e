package sim

import (
	"context"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/pleg/podrun/podruntest"
)

func TestNode(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs flock, symbolic links, and renames over open files")
	}
	var r *run
	total, dir := new(tally), memoryDir(t)
	podruntest.Test(t, func(ctx context.Context, n *node) error { return r.runAgent(ctx, n) }, podruntest.Config[spec]{
		SeedsOnly: true,
		Adapt: func(p *pod) {
			p.Sandbox.Volume = map[string]string{"a": "disk-a", "b": "disk-b", "c": sharedVolume}[p.Name]
			p.ActiveDeadline = 0 // it goes by the wall clock, and the rules do not know that this steps
		},
		Setup: func(w *podruntest.World[spec]) {
			if r != nil {
				_ = os.RemoveAll(r.dir) // memoryDir reports what is left
			}
			r = &run{World: w, tally: total, dir: must(os.MkdirTemp(dir, "")), clock: newNodeClock()}
			r.setUp()
		},
	})
	t.Logf("in all runs:\n%v", total)
	if os.Getenv("PODRUNTEST_SEEDS")+os.Getenv("PODRUNTEST_REPLAY") == "" {
		require.Empty(t, total.missing(), "these never occurred")
	}
}

func (r *run) setUp() {
	r.storage = newStorage(r, r.dice("storage"))
	for _, name := range otherNodes {
		r.Go(func(storm context.Context) { r.storage.otherNode(name)(storm, r.dice(name)) })
	}
	r.Go(newRollout(r).play)
	r.Go(newProxy(r).play)
	r.Event("the wall clock steps", r.stepClock)
	r.Event("one service is stopped for a while", r.pauseService)
	r.OnCall(func(c podruntest.Call) { r.agent.Load().readAround(c) })
	r.Eventually(podruntest.RuleConverges, r.storage.unsettled)
	r.Eventually(podruntest.RuleConverges, func() error { return r.agent.Load().unsettled() })
	r.Eventually(podruntest.RuleLastStatus, func() error { return r.agent.Load().counts.unsettled() })
	r.Finally(podruntest.RuleNothingLeft, r.storage.unsettled)
	r.Finally(recordLeft, func() error { return r.agent.Load().leftovers() })
}

// memoryDir returns a temporary folder, on tmpfs if there is one.
func memoryDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/dev/shm", "podrig-sim-")
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
	return dir
}
