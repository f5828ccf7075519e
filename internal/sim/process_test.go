package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

var (
	serviceRestarted = newEvent("service stopped and run again")
	agentCrashed     = newEvent("agent crashed")
	crashedAtChange  = newEvent("agent crashed just before or after a change")
	crashedInBoot    = newEvent("agent crashed before it had booted")
	shutdownEnded    = newEvent("agent shut down")
	shutdownCutShort = newEvent("agent crashed in its shutdown")
	podAdopted       = newEvent("pod adopted")
	staleRevision    = newEvent("replaced revision found at boot")
)

var errKilled = errors.New("the agent has been killed")

// process is the goroutines of one agent. Once it is killed, nothing that they do
// reaches the world, and they are stopped in the same instant.
type process struct {
	*crew
	alive context.Context // ends when it is killed
	kill  context.CancelFunc
	fuse  atomic.Int64 // if positive, how many more steps it takes
}

// act makes a change to the world. There is a step before it, and one after it.
func (p *process) act(change func() error) error {
	p.step()
	if p.alive.Err() != nil {
		return errKilled
	}
	defer p.step()
	return change()
}

func (p *process) step() {
	if p.fuse.Add(-1) == 0 {
		p.of.count(crashedAtChange)
		p.kill()
	}
}

// startAgent starts the nth agent.
func (n *node) startAgent(ctx context.Context, nth int) {
	p := &process{crew: n.run.crew(ctx, fmt.Sprint("agent ", nth))}
	p.alive, p.kill = context.WithCancel(p.ctx)
	a := newAgent(n.world, p, n.run.dice(p.name))
	n.current.Store(a)
	a.start("specs", n.service(a.refresher.Run))
	a.start("statuses", n.service(a.statuses.Run))
	a.start("workers", n.service(a.workers.Run))
	a.start("reports", n.service(a.reports.Run))
	a.start("probes", func(ctx context.Context, _ dice) { n.run.ok(a.probes.Run(ctx)) })
	a.start("volumes", func(ctx context.Context, _ dice) { n.run.ok(a.volumes.reconciler.Run(ctx)) })
	a.start("events", a.passEvents)
	a.start("queue", func(ctx context.Context, d dice) {
		for a.boot(ctx) != nil {
			if !d.pause(ctx, time.Second) {
				return
			}
		}
		n.service(a.runQueue)(ctx, d)
	})
}

// service runs one of the agent's loops, and while the storm lasts may stop it and
// run it again.
func (n *node) service(run func(context.Context) error) func(context.Context, dice) {
	return func(ctx context.Context, d dice) {
		for life := d.upTo(5 * stormLength); n.run.clock.elapsed()+life < stormLength; life = d.upTo(5 * stormLength) {
			limited, cancel := context.WithCancel(ctx)
			timer := alarm.At(n.run.clock, n.run.clock.Now().Add(life), cancel)
			n.run.ok(run(limited))
			timer.Stop()
			cancel()
			if ctx.Err() != nil {
				return
			}
			n.run.count(serviceRestarted)
			d.pause(ctx, 3*time.Second)
		}
		n.run.ok(run(ctx))
	}
}

// boot takes over from the last agent. After an error, it has changed nothing.
func (a *agent) boot(ctx context.Context) error {
	ctx, cancel := a.run.withTimeout(ctx, callTimeout)
	defer cancel()
	var (
		wanted  map[pleg.PodID]spec
		reports map[pleg.PodID]report
	)
	if err := a.link.faulty.Do(ctx, "list all", "", func() error {
		wanted, reports = a.cluster.pods(), a.plane.all()
		return nil
	}); err != nil {
		return err
	}
	found, err := a.link.faulty.List(ctx)
	if err != nil {
		return err
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	a.wanted = wanted
	for id, last := range reports {
		if last.ended != "" {
			a.ended[id] = &ending{reason: last.ended, delivered: true}
		}
	}
	for _, pod := range found {
		a.adoptLocked(a.cluster.lookUp(pod.ID)) // a real runtime has the spec in the pod's labels
	}
	a.volumes.reconciler.MarkSynced()
	a.replaceLocked()
	// The cache tells of no pod that is deleted before its first list.
	for _, id := range slices.Concat(slices.Sorted(maps.Keys(wanted)), slices.Sorted(maps.Keys(reports))) {
		a.queue.Add(id)
	}
	a.booted.Store(true)
	return nil
}

func (a *agent) adoptLocked(s spec) {
	a.volumes.mount(s)
	if _, wanted := a.wanted[s.id]; s.static && !wanted {
		// An orphan has no value, and so no name for its successor to wait for.
		a.run.count(staleRevision)
		a.workers.TerminateWith(s.id, s, s.grace)
		return
	}
	a.run.count(podAdopted)
	a.adopted[s.id] = true
	a.workers.Adopt(s.id)
}

// supervise ends the agent again and again while storm lasts, and starts the next.
// It leaves the last one running.
func (n *node) supervise(ctx context.Context) func(context.Context, dice) {
	return func(storm context.Context, d dice) {
		longestLife := pick(d, 15*time.Second, 40*time.Second, 40*time.Second, 5*stormLength)
		for nth := 2; d.pause(storm, longestLife); nth++ {
			a := n.agent()
			switch fate := d.IntN(3); {
			case fate == 0 && a.booted.Load():
				if d.chance(0.3) { // so that the shutdown may find a preemption under way
					n.cluster.put(spec{id: pleg.PodID(fmt.Sprint("backup-", nth)), name: "backup", static: true, containers: 1, request: 300})
					d.pause(storm, 5*time.Second)
				}
				a.shutDown(d)
			case fate == 1:
				a.fuse.Store(1 + d.Int64N(8))
				n.run.sleep(a.alive, 5*time.Second)
				fallthrough
			default:
				n.run.count(agentCrashed)
				n.run.countIf(!a.booted.Load(), crashedInBoot)
			}
			a.kill()
			// A context tells its children in a random order. Once all goroutines are
			// blocked, that order no longer decides which of them gets an answer.
			synctest.Wait()
			if !a.stop(time.Second) {
				n.run.violate(goroutineLeft, "a Run has not returned")
			}
			d.pause(storm, 4*time.Second)
			n.startAgent(ctx, nth)
		}
	}
}

// shutDown stops every pod, the static ones last, unless the power fails first.
func (a *agent) shutDown(d dice) {
	ctx, cancel := a.run.withTimeout(a.ctx, d.upTo(40*time.Second))
	defer cancel()
	a.mu.Lock()
	a.shutdownAt = a.run.clock.Now()
	a.mu.Unlock()
	err := a.workers.Shutdown(ctx,
		lifecycle.Tier[pleg.PodID, spec]{Match: func(_ pleg.PodID, s spec) bool { return s.priority == 0 && !s.static }},
		lifecycle.Tier[pleg.PodID, spec]{Match: func(_ pleg.PodID, s spec) bool { return !s.static }, Grace: d.upTo(5 * time.Second)})
	if err != nil {
		a.run.count(shutdownCutShort)
		return
	}
	a.run.count(shutdownEnded)
	for _, id := range a.machine.fake.Pods() {
		if runs(a.machine.fake.Status(id), "") {
			a.run.violate(brokenPromise, "%s runs after the shutdown", id)
		}
	}
	a.flushReports(ctx)
}
