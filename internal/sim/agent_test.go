package sim

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
)

var (
	shutdownEnded    = newEvent("agent shut down")
	wantedInShutdown = newEvent("new pod wanted during a shutdown")
	serviceRestarted = newEvent("one service stopped and run again")
	refusalChecked   = newEvent("refusal checked")
	clientPanicked   = newEvent("runtime's client panicked")
)

// agent is one process: a Runner, a reconciler for its volumes, a second reader of the runtime,
// and counts.
type agent struct {
	*run
	node     *node
	mu       sync.Mutex // guards pods while the agent boots
	pods     *podrun.Runner[spec]
	volumes  *volumes
	statuses *pleg.Generator
	counts   *counts
	bootedAt time.Time       // by the bubble's clock
	running  context.Context // of its services
	services sync.WaitGroup

	pauses [pausable]chan time.Duration // each stops one service for that long

	shuttingDown atomic.Bool
	tooLate      sync.Map // the IDs of the pods that came after that
}

func (r *run) runAgent(ctx context.Context, n *node) (err error) {
	d := r.dice("agent")
	// A shutdown needs the services, so only a crash ends them early.
	running, stop := context.WithCancel(n.Alive())
	a := &agent{run: r, node: n, running: running, bootedAt: time.Now(), volumes: newVolumes(r.storage, n, d)}
	defer a.services.Wait()
	defer stop()
	runtime := a.runtime(d.chance(0.1))
	a.statuses = must(pleg.New(runtime, pleg.Config{
		RelistPeriod: d.about(2 * time.Second), Parallelism: pick(d.roll(), 1, 2, 16), NoJitter: true, Clock: r.clock,
	}))
	a.counts = newCounts(a, d)
	for i := range a.pauses {
		a.pauses[i] = make(chan time.Duration, 1)
	}
	r.agent.Store(a)
	pods, err := podrun.New(runtime, n.Store, podrun.Config[spec]{
		Report:  n.ControlPlane.Report,
		Volumes: podrun.AttachVolumes(a.volumes.reconciler, requestsOf),
		PLEG:    pleg.Config{RelistPeriod: d.about(2 * time.Second), Parallelism: pick(d.roll(), 1, 2, 16), Buffer: pick(d.roll(), 2, 4, 0)},
		OnEvent: a.checkEvent, NoJitter: true, Clock: r.clock,
	})
	if err != nil {
		return err
	}
	a.mu.Lock()
	a.pods = pods
	a.mu.Unlock()
	a.services.Go(func() { r.ok(pods.Run(running)) })
	a.services.Go(func() { r.ok(a.volumes.reconciler.Run(running)) })
	for i, run := range [pausable]func(context.Context) error{a.statuses.Run, a.counts.runQueue, a.counts.outbox.Run} {
		a.services.Go(func() { a.serve(run, a.pauses[i]) })
	}
	a.services.Go(func() { a.poll(d) })
	<-ctx.Done()
	a.shutDown()
	return nil
}

// pausable is how many of the agent's services can be stopped and run again.
const pausable = 3

// serve runs a service until the agent ends, and stops it for each pause.
func (a *agent) serve(run func(context.Context) error, pauses <-chan time.Duration) {
	for a.running.Err() == nil {
		ctx, stop := context.WithCancel(a.running)
		var service sync.WaitGroup
		service.Go(func() { a.ok(run(ctx)) })
		var pause time.Duration
		select {
		case pause = <-pauses:
			a.count(serviceRestarted)
		case <-ctx.Done():
		}
		stop()
		service.Wait()
		a.sleep(a.running, pause)
	}
}

func (r *run) pauseService(arg byte) {
	if a := r.agent.Load(); a != nil {
		select {
		case a.pauses[arg%pausable] <- pick(arg/pausable, time.Second, time.Millisecond, 10*time.Second):
		default: // it has a pause coming
		}
	}
}

// poll goes on through a shutdown, which has to keep new pods out by itself.
func (a *agent) poll(d dice) {
	for period := d.about(3 * time.Second); a.running.Err() == nil; a.sleep(a.running, period) {
		ctx, cancel := a.withTimeout(a.running, callTimeout)
		wanted, err := a.node.ControlPlane.Pods(ctx)
		cancel()
		if err != nil {
			continue
		}
		for _, p := range wanted {
			if _, known := a.pods.Status(p.ID); !known && a.shuttingDown.Load() {
				a.count(wantedInShutdown)
				a.tooLate.Store(p.ID, true)
			}
		}
		a.ok(a.pods.Replace(wanted...))
		if d.chance(0.2) {
			a.services.Go(func() { a.counts.flush(a.running) })
		}
	}
}

func (a *agent) shutDown() {
	ctx, cancel := a.withTimeout(a.running, 5*time.Minute)
	defer cancel()
	if _, err := a.statuses.GetNewerThan(ctx, "", a.clock.Now()); err != nil || a.pods.Healthy() != nil {
		return // it has crashed, or has never seen the runtime
	}
	before := a.pods.Pods()
	a.shuttingDown.Store(true)
	if a.pods.Shutdown(ctx) != nil || a.running.Err() != nil {
		return
	}
	a.count(shutdownEnded)
	for _, p := range before {
		for _, c := range a.Runtime().Status(p.Pod.ID).Containers {
			if _, confirmed := a.started.Load(c.ID); confirmed && c.State == pleg.StateRunning {
				a.Fail(brokenPromise, "%s runs after the shutdown", c.ID)
			}
		}
	}
}

func (a *agent) checkEvent(p pod, e podrun.Event) {
	if a.running.Err() != nil {
		return
	}
	if e.Reason != "Unhealthy" { // a probe that fails for good would never let the counts settle
		a.counts.add(p.ID)
	}
	if p.Admission.Source == eviction.SourceStatic && e.Reason == eviction.ReasonEvicted {
		a.Fail(podruntest.RuleStaticStays, "%s is refused or evicted: %s", p.ID, e.Message)
	}
	if refused := strings.HasPrefix(e.Reason, "OutOf") || strings.HasPrefix(e.Message, "The node is under"); !refused {
		return
	}
	a.count(refusalChecked)
	for _, c := range a.Runtime().Status(p.ID).Containers {
		if c.State == pleg.StateRunning && c.StartedAt.Before(a.bootedAt) {
			a.Fail(adoptedRefused, "%s is refused while %s runs: %s", p.ID, c.ID, e.Message)
		}
	}
}

// abilities are all that podruntest's runtime has, but for sandboxes.
type abilities interface {
	podrun.Runtime[spec]
	pleg.Watcher
	podrun.Puller[spec]
	podrun.Execer
	podrun.Durable
	podrun.Host
}

// client is the agent's client of the runtime. Its times are those of the wall clock.
type client struct {
	abilities
	agent  *agent
	panics bool // it has a bug in its error path
}

func (a *agent) runtime(panics bool) podrun.Runtime[spec] {
	c := client{a.node.Runtime.(abilities), a, panics}
	if sandboxer, ok := a.node.Runtime.(podrun.Sandboxer[spec]); ok {
		return struct {
			client
			podrun.Sandboxer[spec]
		}{c, sandboxer}
	}
	return c
}

func (c client) failed(err error) error {
	if c.panics && errors.Is(err, podruntest.ErrInjected) {
		c.agent.count(clientPanicked)
		panic("a bug in the client")
	}
	return err
}

func (c client) List(ctx context.Context) ([]pleg.Pod, error) {
	pods, err := c.abilities.List(ctx)
	return pods, c.failed(err)
}

func (c client) Inspect(ctx context.Context, id pleg.PodID) (pleg.PodStatus, error) {
	status, err := c.abilities.Inspect(ctx, id)
	for i := range status.Containers {
		shown := &status.Containers[i]
		shown.StartedAt, shown.FinishedAt = c.agent.clock.wallAt(shown.StartedAt), c.agent.clock.wallAt(shown.FinishedAt)
	}
	return status, c.failed(err)
}

func (c client) StartContainer(ctx context.Context, i podrun.Instance[spec]) (string, error) {
	a := c.agent
	if a.running.Err() == nil {
		a.storage.checkStart(i.Pod)
		if _, late := a.tooLate.Load(i.Pod.ID); late {
			a.Fail(lateStart, "the agent asks to start %s", i.Pod.ID)
		}
	}
	id, err := c.abilities.StartContainer(ctx, i)
	if err == nil {
		a.started.Store(id, i.Pod.Sandbox.Volume)
	}
	return id, c.failed(err)
}

var errBooting = errors.New("the agent has not booted")

func (a *agent) snapshot() (podrun.Snapshot, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.pods == nil {
		return podrun.Snapshot{}, errBooting
	}
	return a.pods.Snapshot(), a.pods.Healthy()
}

// unsettled says how the ledger differs from the pods that run.
func (a *agent) unsettled() error {
	s, err := a.snapshot()
	if err != nil {
		return err
	}
	reserved := map[pleg.PodID]bool{}
	for _, r := range s.Capacity.Reservations {
		reserved[pleg.PodID(r.ID)] = true
	}
	for _, p := range a.pods.Pods() {
		if runs := p.Status.Phase == podplan.Running; runs != reserved[p.Pod.ID] {
			return fmt.Errorf("%s is %s, and its reservation is %t", p.Pod.ID, p.Status.Phase, !runs)
		}
	}
	return nil
}

// leftovers lists what the packages still hold once every pod has gone.
func (a *agent) leftovers() error {
	s, err := a.snapshot()
	errs := []error{err}
	none := func(holder string, records int, snapshot any) {
		if records != 0 {
			errs = append(errs, fmt.Errorf("%s holds %+v", holder, snapshot))
		}
	}
	none("podrun", len(s.Pods), s.Pods)
	none("pleg", s.PLEG.Cache.Records+len(s.PLEG.Cache.Waits)+len(s.PLEG.Refresher.Loads), s.PLEG)
	none("lifecycle", s.Workers.Records, s.Workers)
	none("probe", s.Probes.Records, s.Probes)
	none("outbox", len(s.Reports.Keys), s.Reports)
	none("eviction", s.Eviction.Records, s.Eviction)
	none("capacity", s.Capacity.Records+s.Capacity.Waiting, s.Capacity)
	queue, sends := a.counts.queue.Snapshot(), a.counts.outbox.Snapshot()
	none("workqueue", queue.Records, queue)
	none("outbox", len(sends.Keys), sends)
	wants, attachments := a.volumes.reconciler.Snapshot(), a.volumes.attacher.Snapshot()
	none("reconcile", wants.Records, wants)
	none("attach", attachments.Records+attachments.Operations.Records, attachments)
	return errors.Join(errs...)
}
