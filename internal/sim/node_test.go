package sim

import (
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/evictiontest"
	"github.com/podrig/podrig/opexec/attach/attachtest"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
)

const (
	stormLength = 60 * time.Second
	settleLimit = 3 * time.Minute
)

// world is all that is around the agent.
type world struct {
	run     *run
	cluster *cluster
	storage *storage
	machine *machine
	link    *link
	proxy   *proxy
	plane   *plane
	current atomic.Pointer[agent]
}

// agent returns the latest agent, which may be dead.
func (w *world) agent() *agent { return w.current.Load() }

// node is the whole simulation of one seed.
type node struct {
	*world
	rollout *rollout
}

func newNode(r *run) *node {
	d := r.dice("settings")
	w := &world{run: r, cluster: newCluster(r), storage: newStorage(r, d), plane: &plane{run: r, reports: map[pleg.PodID]report{}}}
	w.machine = &machine{
		history: newHistory(r), cluster: w.cluster, storage: w.storage, plane: w.plane,
		fake: plegtest.NewRuntime(plegtest.Config{Clock: wallClock{r.clock}}), memory: &evictiontest.Node{Clock: r.clock},
	}
	w.machine.memory.SetCapacity(eviction.MemoryAvailable, memoryCapacity)
	w.storage.machine = w.machine
	w.link, w.proxy = newLink(w.machine, d), newProxy(w.machine)
	return &node{world: w, rollout: newRollout(w)}
}

func simulate(t *testing.T, r *run) {
	r.clock = newNodeClock(r.seed)
	r.began = r.clock.Now()
	n, ctx := newNode(r), t.Context()
	files, storm := r.crew(ctx, "files"), r.crew(ctx, "storm")
	n.startAgent(ctx, 1)
	files.start("manifest", offGrid(time.Millisecond, n.rollout.followManifest))

	storm.start("supervisor", n.supervise(ctx))
	storm.start("clock", r.stepClock)
	storm.start("outages", n.plane.fail)
	storm.start("hangs", n.machine.hangContainers)
	storm.start("disk", n.fillDisk)
	storm.start("scheduler", n.cluster.schedule)
	storm.start("editor", n.cluster.editStaticPod)
	storm.start("rollouts", offGrid(2*time.Millisecond, n.rollout.deploy))
	storm.start("reader", n.readAround)
	storm.start("crashes", n.machine.crashContainers)
	storm.start("restarts", n.machine.restartRuntime)
	for _, name := range otherNodes {
		storm.start(name, n.storage.otherNode(name))
	}
	storm.start("leaks", n.leakMemory)
	storm.start("statistics", n.breakStatistics)
	storm.start("balancer", n.proxy.balance)
	storm.start("liveness", n.proxy.failLiveness)
	storm.start("operator", n.proxy.maintain)
	r.sleep(ctx, stormLength)

	r.ok(n.link.faulty.SetFaults(plegtest.Faults{}))
	r.ok(n.storage.driver.SetFaults(attachtest.Faults{}))
	if !storm.stop(2 * settleLimit) {
		r.violate(notConverged, "a call that began in the storm has not returned")
	}
	n.await(notConverged, n.unsettled, n.rollout.unsettled, n.proxy.unsettled)
	n.await(lostStatus, n.misreported)

	files.stop(settleLimit)
	n.proxy.shutDown(ctx, r.dice("shutdown"))
	for _, id := range slices.Sorted(maps.Keys(n.cluster.pods())) {
		n.cluster.remove(id)
	}
	n.await(notConverged, n.unsettled)
	n.await(lostStatus, n.misreported)
	n.await(recordLeft, n.leftovers)
	if !n.agent().stop(time.Second) {
		r.violate(goroutineLeft, "a Run has not returned")
	}
	n.storage.check()
	n.rollout.checkFiles()
	n.link.countHints()
}
