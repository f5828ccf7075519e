package sim

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/eviction/capacity"
	"github.com/podrig/podrig/eviction/storagelimit"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/probe"
	"github.com/podrig/podrig/pleg/restart"
	"github.com/podrig/podrig/podcache"
	"github.com/podrig/podrig/workqueue"
	"github.com/podrig/podrig/workqueue/lifecycle"
	"github.com/podrig/podrig/workqueue/outbox"
)

var (
	queueRetried    = newEvent("queue retried a key")
	eventsCoalesced = newEvent("events coalesced")
	eventsCollapsed = newEvent("events collapsed into a resync")
	callSuperseded  = newEvent("worker's call cancelled by a termination")
	podRecreated    = newEvent("pod came back while it was terminating")
	nameAwaited     = newEvent("revision waited for its name")
)

const (
	maxBackoff = 4 * time.Second
	expiry     = 10 * time.Second // of what is remembered of failures
)

// agent is one process of a node agent, as a user of the packages would write it.
// A spec goes from the cache through the queue to admission's workers. All that it
// knows of earlier processes, it reads from the world as it boots.
type agent struct {
	*world
	*process
	specs     *podcache.Cache[pleg.PodID, spec]
	refresher *podcache.Refresher[pleg.PodID, spec]
	queue     *workqueue.Queue[pleg.PodID]
	workers   *admission.Workers[pleg.PodID, spec]
	statuses  *pleg.Generator
	events    *pleg.Subscription
	probes    *probe.Prober
	reports   *outbox.Outbox[pleg.PodID, report]
	volumes   *volumes
	backoff   restart.Backoff
	replaces  bool // it feeds the workers with Replace, and not with Update and Terminate

	booted atomic.Bool

	mu         sync.Mutex             // guards the fields below
	wanted     map[pleg.PodID]spec    // the pods that exist, with those that have ended
	ended      map[pleg.PodID]*ending // the pods that must never run again
	adopted    map[pleg.PodID]bool    // found at boot, until their first life is over
	lastPut    map[pleg.PodID]report  // what the outbox was given last; zero for a deletion
	shutdownAt time.Time              // zero until a shutdown begins
}

func newAgent(w *world, p *process, d dice) *agent {
	r := w.run
	a := &agent{
		world: w, process: p, replaces: d.chance(0.5),
		backoff: restart.Backoff{Initial: d.about(time.Second), Max: d.about(8 * time.Second), ResetAfter: 10 * time.Second},
		ended:   map[pleg.PodID]*ending{}, adopted: map[pleg.PodID]bool{}, lastPut: map[pleg.PodID]report{},
	}
	a.queue = must(workqueue.New(workqueue.Config[pleg.PodID]{
		RateLimiter: must(workqueue.NewExponential[pleg.PodID](
			workqueue.ExponentialConfig{InitialBackoff: d.about(grid), MaxBackoff: d.about(maxBackoff)})),
		FailureExpiry: expiry, MaxOvertakes: 2, Clock: r.clock,
		Hooks: workqueue.Hooks{OnRetry: func() { r.count(queueRetried) }},
	}))
	a.specs = must(podcache.New(podcache.Config[pleg.PodID, spec]{OnStore: a.specStored, Clock: r.clock}))
	a.refresher = must(podcache.NewRefresher(a.specs, clusterSource{w.cluster, w.link.faulty, a.specs}, podcache.RefreshConfig{
		Period: d.about(3 * time.Second), Parallelism: pick(d, 1, 16), SlowAfter: d.about(time.Second),
		ChangedTimeout: d.about(callTimeout), LoadTimeout: d.about(callTimeout),
		InitialBackoff: d.about(grid), MaxBackoff: d.about(maxBackoff), NoJitter: true,
	}))
	a.statuses = newGenerator(w, d)
	a.events = a.statuses.Subscribe()

	a.workers = must(admission.New(worker{a}, func(_ pleg.PodID, s spec) eviction.Pod { return s.pod() }, w.machine.memory,
		admission.Config[pleg.PodID, spec]{
			Allocatable: eviction.Resources{eviction.Memory: allocatable},
			Lifecycle: lifecycle.Config[pleg.PodID, spec]{
				ExclusiveName: exclusiveName,
				// A resync would make up for a lost event, and so hide it.
				NoResync: true, InitialBackoff: d.about(2 * grid), MaxBackoff: d.about(maxBackoff), NoJitter: true,
				Hooks: lifecycle.Hooks{OnFinish: func(_ lifecycle.Phase, _ time.Duration, err error) {
					r.countIf(errors.Is(err, lifecycle.ErrSuperseded), callSuperseded)
				}},
			},
			Eviction:      evictionConfig(r, d),
			Capacity:      capacity.Config{EvictTimeout: d.upTo(15 * time.Second)},
			StorageLimits: storagelimit.Config{Period: d.about(10 * time.Second), Timeout: d.about(callTimeout)},
			RetryPeriod:   d.about(time.Second), OrphanGrace: d.upTo(5 * time.Second), Clock: r.clock,
			Hooks: admission.Hooks[pleg.PodID, spec]{OnRejection: a.checkRejection},
		}))
	a.probes = must(probe.New(func(id pleg.PodID) { a.workers.Wake(id) }, probe.Config{NoJitter: true, Clock: r.clock}))
	a.reports = newOutbox(a, d)
	a.volumes = newVolumes(w.storage, p, d)
	return a
}

func newGenerator(w *world, d dice) *pleg.Generator {
	var runtime pleg.Runtime = w.link
	if noStream := d.chance(0.15); noStream {
		runtime = struct{ pleg.Runtime }{runtime}
	}
	return must(pleg.New(runtime, pleg.Config{
		RelistPeriod: d.about(2 * time.Second), WatchRelistPeriod: pick(d, 0, d.about(6*time.Second)),
		Parallelism: pick(d, 1, 2, 16), Buffer: pick(d, 2, 4, 0), UnhealthyAfter: 10 * time.Second,
		ListTimeout: d.about(callTimeout), InspectTimeout: d.about(callTimeout), SlowAfter: d.about(time.Second),
		InitialBackoff: d.about(grid), MaxBackoff: d.about(maxBackoff), NoJitter: true, Clock: w.run.clock,
		Hooks: pleg.Hooks{OnOverflow: func(into pleg.EventType) {
			w.run.countIf(into == pleg.PodChanged, eventsCoalesced)
			w.run.countIf(into == pleg.Resync, eventsCollapsed)
		}},
	}))
}

func exclusiveName(_ pleg.PodID, s spec) string {
	if s.static {
		return s.name
	}
	return ""
}

func (a *agent) specStored(c podcache.Change[pleg.PodID, spec]) {
	switch {
	case c.Old == c.New:
	case c.New.static:
		a.queue.AddWith(c.Key, workqueue.AddOptions{Priority: 1})
	default:
		a.queue.Add(c.Key)
	}
}

func (a *agent) runQueue(ctx context.Context) error { return a.queue.Run(ctx, 3, a.reconcile) }

// reconcile hands one pod's spec to the workers.
func (a *agent) reconcile(ctx context.Context, id pleg.PodID) error {
	s, err := a.specAfter(ctx, id, a.run.clock.Now())
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case s.version == 0:
		delete(a.wanted, id)
		a.reportLocked(id, report{})
		if a.replaces {
			a.replaceLocked()
		} else {
			a.workers.Terminate(id, a.cluster.lookUp(id).grace)
		}
	case s == a.wanted[id], a.ended[id] != nil:
	default:
		a.wanted[id] = s
		a.run.countIf(a.workers.Phase(id) == lifecycle.PhaseTerminating, podRecreated)
		if a.replaces {
			a.replaceLocked()
		} else {
			a.workers.Update(id, s)
		}
		a.run.countIf(a.workers.Phase(id) == lifecycle.PhaseWaiting, nameAwaited)
	}
	return nil
}

// replaceLocked goes on listing a pod that has ended in this process, since
// Replace promises not to start it again.
func (a *agent) replaceLocked() {
	a.workers.Replace(func(yield func(pleg.PodID, spec) bool) {
		for _, id := range slices.Sorted(maps.Keys(a.wanted)) {
			if !a.ended[id].isInherited() && !yield(id, a.wanted[id]) {
				return
			}
		}
	})
}

// passEvents wakes workers, and now and then falls behind.
func (a *agent) passEvents(ctx context.Context, d dice) {
	defer a.events.Close()
	pass := func(wake func()) {
		if !d.coarse {
			d.pause(ctx, time.Millisecond) // not to race with the call that the same status has released
		}
		wake()
		if d.chance(0.05) {
			d.pause(ctx, 5*time.Second)
		}
	}
	a.events.Follow(ctx, func(e pleg.Event) { pass(func() { a.workers.Wake(e.Pod) }) }, func() { pass(a.workers.WakeAll) })
}

// specAfter and statusAfter are GetNewerThan, checked against the truth.
func (a *agent) specAfter(ctx context.Context, id pleg.PodID, t time.Time) (spec, error) {
	cached, _ := a.specs.Get(id)
	check := a.cluster.expect(id, t, cached.state())
	s, err := a.specs.GetNewerThan(ctx, id, t)
	if err != nil && !errors.Is(err, podcache.ErrNotFound) {
		return spec{}, err
	}
	check(s.state())
	return s, nil
}

func (a *agent) statusAfter(ctx context.Context, id pleg.PodID, t time.Time) (pleg.PodStatus, error) {
	cached, _ := a.statuses.Get(id)
	check := a.machine.expect(id, t, describe(cached))
	status, err := a.statuses.GetNewerThan(ctx, id, t)
	if err == nil {
		check(describe(status))
	}
	return status, err
}

// readAround asks for statuses as of other times than a worker would: long
// past, and yet to come. It gives up on some.
func (n *node) readAround(ctx context.Context, d dice) {
	for d.pause(ctx, 3*time.Second) {
		impatient, cancel := n.run.withTimeout(ctx, d.upTo(callTimeout))
		_, _ = n.agent().statusAfter(impatient, n.machine.anyPod(d), n.run.clock.Now().Add(time.Second-d.upTo(4*time.Second)))
		cancel()
	}
}
