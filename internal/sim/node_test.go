package sim

import (
	"context"
	"testing"
	"time"

	"github.com/podrig/podrig/eviction/evictiontest"
	"github.com/podrig/podrig/opexec/attach/attachtest"
	"github.com/podrig/podrig/pleg/plegtest"
)

var serviceRestarted = newEvent("service stopped and run again")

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
}

// node is the whole simulation of one seed.
type node struct {
	*world
	agent   *agent
	rollout *rollout
}

func newNode(r *run) *node {
	d := r.dice("settings")
	w := &world{run: r, cluster: newCluster(r), storage: newStorage(r, d)}
	w.machine = &machine{
		history: newHistory(r), cluster: w.cluster, storage: w.storage,
		fake: plegtest.NewRuntime(plegtest.Config{}), memory: new(evictiontest.Node),
	}
	w.link, w.proxy = newLink(w.machine, d), newProxy(w.machine)
	a := newAgent(w, d)
	return &node{world: w, agent: a, rollout: newRollout(a)}
}

func simulate(t *testing.T, r *run) {
	r.began = time.Now()
	n, ctx := newNode(r), t.Context()
	services, files, storm := r.crew(ctx), r.crew(ctx), r.crew(ctx)

	services.start("specs", n.service(storm.ctx, n.agent.refresher.Run))
	services.start("statuses", n.service(storm.ctx, n.agent.statuses.Run))
	services.start("queue", n.service(storm.ctx, n.agent.runQueue))
	services.start("workers", n.service(storm.ctx, n.agent.workers.Run))
	services.start("pressure", n.service(storm.ctx, n.agent.pressure.Run))
	services.start("events", n.agent.passEvents)
	files.start("files", n.rollout.followManifest)

	storm.start("scheduler", n.cluster.schedule)
	storm.start("editor", n.cluster.editStaticPod)
	storm.start("rollouts", n.rollout.deploy)
	storm.start("reader", n.agent.readAround)
	storm.start("crashes", n.machine.crashContainers)
	storm.start("restarts", n.machine.restartRuntime)
	storm.start("node-b", n.storage.otherNode("node-b"))
	storm.start("node-c", n.storage.otherNode("node-c"))
	storm.start("verifier", n.storage.verify)
	storm.start("leaks", n.leakMemory)
	storm.start("statistics", n.breakStatistics)
	storm.start("balancer", n.proxy.balance)
	storm.start("liveness", n.proxy.failLiveness)
	storm.start("operator", n.proxy.maintain)
	time.Sleep(stormLength)

	r.ok(n.link.faulty.SetFaults(plegtest.Faults{}))
	r.ok(n.storage.driver.SetFaults(attachtest.Faults{}))
	if !storm.stop(2 * settleLimit) {
		r.violate(notConverged, "a call that began in the storm has not returned")
	}
	n.await(notConverged, n.unsettled, n.rollout.unsettled, n.proxy.unsettled)

	files.stop(settleLimit)
	n.proxy.shutDown(ctx, r.dice("shutdown"))
	for id := range n.cluster.pods() {
		n.cluster.remove(id)
	}
	n.await(notConverged, n.unsettled)
	n.await(recordLeft, n.leftovers)
	if !services.stop(time.Second) {
		r.violate(goroutineLeft, "a Run has not returned")
	}
	n.storage.check()
	n.rollout.checkFiles()
	n.link.countHints()
}

// service runs one of the agent's loops, and while storm lasts may stop it and
// run it again.
func (n *node) service(storm context.Context, run func(context.Context) error) func(context.Context, dice) {
	return func(ctx context.Context, d dice) {
		for life := d.upTo(5 * stormLength); time.Since(n.run.began)+life < stormLength; life = d.upTo(5 * stormLength) {
			shift, cancel := context.WithCancel(ctx)
			timer := time.AfterFunc(life, cancel)
			n.run.ok(run(shift))
			timer.Stop()
			cancel()
			n.run.count(serviceRestarted)
			d.pause(storm, 3*time.Second)
		}
		n.run.ok(run(ctx))
	}
}
