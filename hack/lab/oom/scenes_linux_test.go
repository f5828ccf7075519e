package oom

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/hoststats"
)

const (
	// vmDisk is the disk of hack/with-cgroup2.
	vmDisk = "/disk"
	// leakRate is one that an emulated processor keeps up.
	leakRate = 50 * mib
	// stallLimit is how soon after its start a stall has to be ended.
	stallLimit = 20 * time.Second
)

// requireVM skips whatever PODRIG_E2E says, because these tests would exhaust a real machine.
func requireVM(t *testing.T) {
	if os.Getenv("PODRIG_VM") == "" {
		t.Skip("runs only under hack/with-cgroup2")
	}
}

// scene is a node in trouble, or one that only looks so. An idle pod and a static pod
// run beside its own.
type scene struct {
	name string
	// wholeMachine makes the node the machine of 1 GiB, and not a cgroup of 512 MiB.
	wholeMachine bool
	// ownUnit runs the agent in the node's cgroup, and tells it nothing of that.
	ownUnit bool
	pods    []eviction.Pod
	prepare func(t *testing.T, pods map[string]*process)
	// begin starts the trouble. A leak returns when its pod has ended.
	begin func(pods map[string]*process)

	victim string // the one pod that is to be evicted, if any
	signal eviction.Signal
	// quiet is how long nothing more may happen, after the eviction or the beginning.
	quiet time.Duration
	// staysStalled says that the node's avg10 is high at the end of that time.
	staysStalled bool
	// staysFull says that the node reaches its limit, and keeps hitting it in that time.
	staysFull bool
}

func requesting(id string, memory int64) eviction.Pod {
	return eviction.Pod{ID: id, Requests: eviction.Resources{eviction.Memory: memory}}
}

var scenes = []scene{
	{
		name:   "leak",
		pods:   []eviction.Pod{{ID: "leaker"}},
		begin:  func(pods map[string]*process) { pods["leaker"].doAt(grow, 2*nodeMemory, leakRate) },
		victim: "leaker", signal: eviction.MemoryAvailable, quiet: 2 * time.Second,
	},
	{
		name: "leak-in-unit", ownUnit: true,
		pods:   []eviction.Pod{{ID: "leaker"}},
		begin:  func(pods map[string]*process) { pods["leaker"].doAt(grow, 2*nodeMemory, leakRate) },
		victim: "leaker", signal: eviction.MemoryAvailable, quiet: 2 * time.Second,
	},
	{
		name:    "file-fits",
		pods:    []eviction.Pod{{ID: "reader"}},
		prepare: func(_ *testing.T, pods map[string]*process) { pods["reader"].do(warmFile, 440*mib) },
		begin:   func(pods map[string]*process) { pods["reader"].do(reread, 0) },
		quiet:   12 * time.Second,
	},
	{
		// The node stays at its limit and reclaims all the time, but loses nothing that it needs.
		name: "backup",
		pods: []eviction.Pod{{ID: "backup"}, {ID: "server"}},
		prepare: func(_ *testing.T, pods map[string]*process) {
			pods["server"].do(grow, 200*mib)
			pods["backup"].do(coldFile, 560*mib)
		},
		begin: func(pods map[string]*process) { pods["backup"].do(reread, 0) },
		quiet: 25 * time.Second, staysFull: true,
	},
	{
		// With no disk to wait for, reclaim takes as large a share of the time as it can.
		name: "fast-backup",
		pods: []eviction.Pod{{ID: "backup"}, {ID: "server"}},
		prepare: func(_ *testing.T, pods map[string]*process) {
			pods["server"].do(grow, 200*mib)
			pods["backup"].do(sparseFile, 3000*mib)
		},
		begin: func(pods map[string]*process) { pods["backup"].do(reread, 0) },
		quiet: 25 * time.Second, staysFull: true,
	},
	{
		name: "thrash",
		pods: []eviction.Pod{{ID: "thrasher"}},
		prepare: func(_ *testing.T, pods map[string]*process) {
			pods["thrasher"].do(warmFile, 200*mib)
			pods["thrasher"].do(grow, 350*mib)
		},
		begin:  func(pods map[string]*process) { pods["thrasher"].do(readAtRandom, 0) },
		victim: "thrasher", signal: eviction.MemoryStall, quiet: 5 * time.Second,
	},
	{
		// This is two scenes. Once the holder has gone the sufferer stalls on, for it
		// has to read its file back, and that must not cause a second eviction.
		name: "holder",
		pods: []eviction.Pod{requesting("holder", 64*mib), requesting("sufferer", 256*mib)},
		prepare: func(_ *testing.T, pods map[string]*process) {
			pods["sufferer"].do(warmFile, 200*mib)
			pods["holder"].do(grow, 350*mib)
		},
		begin:  func(pods map[string]*process) { pods["sufferer"].do(readAtRandom, 0) },
		victim: "holder", signal: eviction.MemoryStall, quiet: 20 * time.Second, staysStalled: true,
	},
	{
		name: "own-limit",
		pods: []eviction.Pod{requesting("limited", 128*mib), requesting("neighbour", 64*mib)},
		prepare: func(t *testing.T, pods map[string]*process) {
			require.NoError(t, pods["limited"].cgroup.write("memory.max", "128M"))
			pods["neighbour"].do(grow, 200*mib)
			pods["limited"].do(warmFile, 100*mib)
			pods["limited"].do(grow, 40*mib)
		},
		begin: func(pods map[string]*process) { pods["limited"].do(readAtRandom, 0) },
		quiet: 20 * time.Second, staysStalled: true,
	},
	{
		name: "sockets", wholeMachine: true,
		pods:   []eviction.Pod{{ID: "sender"}},
		begin:  func(pods map[string]*process) { pods["sender"].doAt(fillSockets, 1500*mib, leakRate) },
		victim: "sender", signal: eviction.MemoryAvailable, quiet: 2 * time.Second,
	},
	{
		name: "machine-thrashes", wholeMachine: true,
		pods: []eviction.Pod{requesting("holder", 64*mib), requesting("sufferer", 512*mib)},
		prepare: func(_ *testing.T, pods map[string]*process) {
			pods["sufferer"].do(warmFile, 400*mib)
			pods["holder"].do(grow, 480*mib)
			// The kernel has freed enough for minutes of this slow disk, and reclaims no more.
			time.Sleep(11 * time.Second)
		},
		begin:  func(pods map[string]*process) { pods["sufferer"].do(readAtRandom, 0) },
		victim: "holder", signal: eviction.MemoryStall, quiet: 10 * time.Second,
	},
}

func (s scene) limit() int64 {
	if s.wholeMachine {
		return noLimit
	}
	return nodeMemory
}

// newNode starts the scene's pods under c, still idle.
func (s scene) newNode(t *testing.T, c cgroup) *node {
	var cfg hoststats.Config
	switch {
	case s.ownUnit:
		before, err := ownCgroup()
		require.NoError(t, err)
		agent, err := c.child("agent")
		require.NoError(t, err)
		require.NoError(t, agent.add(os.Getpid()))
		t.Cleanup(func() {
			require.NoError(t, before.add(os.Getpid()))
			agent.remove(t)
		})
	case !s.wholeMachine:
		cfg.Cgroup = c.name
	}
	bystanders := []eviction.Pod{{ID: "idle"}, {ID: "static", Source: eviction.SourceStatic}}
	n := newNode(t, c, cfg, append(bystanders, s.pods...)...)
	t.Cleanup(func() { n.close(t) })
	require.True(t, n.processes["idle"].do(grow, 4*mib))
	require.True(t, n.processes["static"].do(grow, 16*mib))
	return n
}

// play returns the time at which the trouble began.
func (s scene) play(t *testing.T, n *node) time.Time {
	if s.prepare != nil {
		s.prepare(t, n.processes)
	}
	began := time.Now()
	s.begin(n.processes)
	return began
}

// startPodrig gives a Manager no setting, and no more than Observe and Usage.
func startPodrig(t *testing.T, n *node) {
	var cfg eviction.Config
	var samples []string
	cfg.Hooks.OnSample = func(r eviction.Resource, o eviction.Observation, _ time.Duration, err error) {
		if r == eviction.Memory {
			samples = append(samples, fmt.Sprintln(time.Now().Format("04:05.0"), o.Signals, o.Stall, err))
		}
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the samples were:\n", samples)
		}
	})
	t.Cleanup(n.manage(t, withoutWatch(n.observer), cfg))
}

func TestScenes(t *testing.T) {
	requireVM(t)
	parent := parentCgroup(t)
	for _, s := range scenes {
		t.Run(s.name, func(t *testing.T) {
			c := parent.newNode(t, s.limit())
			t.Cleanup(func() { c.remove(t) })
			n := s.newNode(t, c)
			startPodrig(t, n)
			began := s.play(t, n)

			var want []string
			if s.victim != "" {
				want = []string{s.victim}
				require.Eventually(t, func() bool { return len(n.ended()) > 0 }, stallLimit, 100*time.Millisecond, "no pod was evicted")
			}
			hits := func() int64 { return c.limitHits(t) }
			atFirst := hits()
			if s.staysFull {
				require.Eventually(t, func() bool { return hits() > atFirst }, 2*time.Minute, time.Second, "the node did not fill")
				atFirst = hits()
			}
			time.Sleep(s.quiet)
			if s.staysFull {
				assert.Greater(t, hits(), atFirst, "the scene has no reclaim to be misled by")
			}

			assert.Equal(t, want, n.ended())
			assert.Zero(t, n.oomKills(t), "the kernel came first")
			assert.Len(t, n.evicted(), len(want))
			for _, e := range n.evicted() {
				t.Logf("%s after %.1f s: %s", e.Pod.ID, e.at.Sub(began).Seconds(), e.Message)
				assert.Equal(t, s.signal, e.Signal)
				assert.True(t, e.at.After(began), "it was evicted before the trouble began")
			}
			t.Logf("avg10 is %.0f%%", c.stallAverage(t))
			if s.staysStalled {
				assert.Greater(t, c.stallAverage(t), 30.0, "the scene has no stall to be misled by; is VM_DISK_IOPS set?")
			}
		})
	}
}
