package eviction_test

import (
	"bytes"
	"log/slog"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
)

func TestAFailingHookIsLoggedAndChangesNothing(t *testing.T) {
	for name, quit := range map[string]func(){"panic": func() { panic("boom") }} {
		bubble(t, name, func(t *testing.T) {
			var log bytes.Buffer
			node := crowdedNode(60 * Mi)
			m := newManager(t, node, eviction.Config{Logger: slog.New(slog.NewTextHandler(&log, nil)), Hooks: eviction.Hooks{
				OnSample:    func(eviction.Resource, eviction.Observation, time.Duration, error) { quit() },
				OnCondition: func(eviction.Condition, bool) { quit() },
				OnDecision:  func(eviction.Decision) { quit() },
				OnEviction:  func(eviction.Eviction, time.Duration, error) { quit() },
				OnAdmit:     func(eviction.Pod, *eviction.RejectionError) { quit() },
			}})
			_, err := m.Step(t.Context())
			require.NoError(t, err)
			assert.Equal(t, []string{"a"}, victims(node.Evictions()))
			assert.ErrorAs(t, m.Admit(t.Context(), pod("new")), new(*eviction.RejectionError))
			for _, hook := range []string{"OnSample", "OnCondition", "OnDecision", "OnEviction", "OnAdmit"} {
				assert.Contains(t, log.String(), "hook="+hook)
			}
		})
	}
}

func TestDiskUsageSaturates(t *testing.T) {
	huge := eviction.DiskUsage{Bytes: math.MaxInt64 - 1, Inodes: math.MaxInt64 - 1}
	usage := map[string]eviction.Usage{"a": {Local: eviction.DiskUsage{Bytes: 1, Inodes: 1}}, "z": {Layers: huge, Local: huge}}
	for _, signal := range []eviction.Signal{eviction.NodeFSAvailable, eviction.NodeFSInodesFree} {
		d := newPolicy(t, eviction.Config{}).Decide(breachOf(signal), []eviction.Pod{pod("a"), pod("z")}, usage)
		assert.Equal(t, "za", order(d))
		assert.Equal(t, int64(math.MaxInt64), d.Ranking[0].Usage)
	}

	node := roomyNode()
	node.SetPod(pod("y"), usage["z"])
	node.SetPod(pod("z"), usage["z"])
	o, err := node.Observe(t.Context(), eviction.EphemeralStorage)
	require.NoError(t, err)
	assert.Zero(t, o.Signals[eviction.NodeFSAvailable].Available)
}

func TestAClockThatIsSetBackProlongsNothing(t *testing.T) {
	p, earlier := newPolicy(t, eviction.Config{Settings: softMemory()}), epoch.Add(-24*time.Hour)
	low := reading(eviction.MemoryAvailable, 500*Mi)
	p.Observe(epoch, low)
	p.Observe(earlier, low)
	p.Observe(earlier.Add(time.Minute), low)
	assert.Len(t, p.Breaches(), 1, "the grace period counts from the step")

	earlier = earlier.Add(-24 * time.Hour)
	p.Observe(earlier, reading(eviction.MemoryAvailable, 5*Gi))
	assert.Empty(t, p.Conditions(earlier.Add(5*time.Minute)), "and so does the transition period")
}
