package sim

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/capacity"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/podcache"
	"github.com/podrig/podrig/workqueue"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

var (
	podRejected     = newEvent("pod rejected")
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

// agent is a node agent, as a user of the packages would write it. A spec goes
// from the cache through the queue and admission to its worker.
type agent struct {
	*world
	specs     *podcache.Cache[pleg.PodID, spec]
	refresher *podcache.Refresher[pleg.PodID, spec]
	queue     *workqueue.Queue[pleg.PodID]
	pressure  *eviction.Manager
	ledger    *capacity.Ledger
	workers   *lifecycle.Workers[pleg.PodID, spec]
	statuses  *pleg.Generator
	events    *pleg.Subscription

	mu sync.Mutex
	// ended are the pods that an Update must not bring back.
	ended map[pleg.PodID]bool
}

func newAgent(w *world, d dice) *agent {
	r := w.run
	a := &agent{world: w, ended: map[pleg.PodID]bool{}}
	a.queue = must(workqueue.New(workqueue.Config[pleg.PodID]{
		RateLimiter: must(workqueue.NewExponential[pleg.PodID](
			workqueue.ExponentialConfig{InitialBackoff: d.about(grid), MaxBackoff: d.about(maxBackoff)})),
		FailureExpiry: expiry, MaxOvertakes: 2,
		Hooks: workqueue.Hooks{OnRetry: func() { r.count(queueRetried) }},
	}))
	a.specs = must(podcache.New(podcache.Config[pleg.PodID, spec]{OnStore: a.specStored}))
	a.refresher = must(podcache.NewRefresher(a.specs, clusterSource{w.cluster, w.link.faulty, a.specs}, podcache.RefreshConfig{
		Period: d.about(3 * time.Second), Parallelism: pick(d, 1, 16), SlowAfter: d.about(time.Second),
		ChangedTimeout: d.about(callTimeout), LoadTimeout: d.about(callTimeout),
		InitialBackoff: d.about(grid), MaxBackoff: d.about(maxBackoff), NoJitter: true,
	}))

	var runtime pleg.Runtime = w.link
	if noStream := d.chance(0.15); noStream {
		runtime = struct{ pleg.Runtime }{runtime}
	}
	a.statuses = must(pleg.New(runtime, pleg.Config{
		RelistPeriod: d.about(2 * time.Second), WatchRelistPeriod: pick(d, 0, d.about(6*time.Second)),
		Parallelism: pick(d, 1, 2, 16), Buffer: pick(d, 2, 4, 0), UnhealthyAfter: 10 * time.Second,
		ListTimeout: d.about(callTimeout), InspectTimeout: d.about(callTimeout), SlowAfter: d.about(time.Second),
		InitialBackoff: d.about(grid), MaxBackoff: d.about(maxBackoff), NoJitter: true,
		Hooks: pleg.Hooks{OnOverflow: func(into pleg.EventType) {
			r.countIf(into == pleg.PodChanged, eventsCoalesced)
			r.countIf(into == pleg.Resync, eventsCollapsed)
		}},
	}))
	a.events = a.statuses.Subscribe()

	a.workers = must(lifecycle.New(worker{a}, lifecycle.Config[pleg.PodID, spec]{
		ExclusiveName: func(_ pleg.PodID, s spec) string {
			if s.static {
				return s.name
			}
			return ""
		},
		// A resync would make up for a lost event, and so hide it.
		NoResync: true, InitialBackoff: d.about(2 * grid), MaxBackoff: d.about(maxBackoff), NoJitter: true,
		Hooks: lifecycle.Hooks{OnFinish: func(_ lifecycle.Phase, _ time.Duration, err error) {
			r.countIf(errors.Is(err, lifecycle.ErrSuperseded), callSuperseded)
		}},
	}))
	a.pressure, a.ledger = newAdmitters(evictor{w.machine.memory, a}, d)
	return a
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

func (a *agent) reconcile(ctx context.Context, id pleg.PodID) error {
	s, err := a.specAfter(ctx, id, time.Now())
	switch {
	case err != nil:
		return err
	case s.version == 0:
		a.workers.Terminate(id, a.cluster.lookUp(id).grace)
		return nil
	case a.hasEnded(id):
		return nil
	case !s.static && a.workers.Phase(id) == lifecycle.PhaseAbsent:
		err := a.admit(ctx, s)
		if rejection := (*eviction.RejectionError)(nil); errors.As(err, &rejection) && !rejection.Retry {
			a.run.count(podRejected)
			a.stop(id, 0)
			return nil
		} else if err != nil {
			return err
		}
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.ended[id] {
		a.run.countIf(a.workers.Phase(id) == lifecycle.PhaseTerminating, podRecreated)
		a.workers.Update(id, s)
		a.run.countIf(a.workers.Phase(id) == lifecycle.PhaseWaiting, nameAwaited)
	} else if a.workers.Phase(id) == lifecycle.PhaseAbsent {
		a.ledger.Release(string(id)) // it ended while it was being admitted
	}
	return nil
}

func (a *agent) admit(ctx context.Context, s spec) error {
	if err := a.pressure.Admit(ctx, s.pod()); err != nil {
		if s.static {
			a.run.violate(brokenPromise, "the static pod %s was refused under pressure: %v", s.id, err)
		}
		return err
	}
	return a.ledger.Admit(ctx, s.pod())
}

// stop ends a pod for good.
func (a *agent) stop(id pleg.PodID, grace time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ended[id] = true
	a.workers.Terminate(id, grace)
}

func (a *agent) hasEnded(id pleg.PodID) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.ended[id]
}

// passEvents wakes workers, and now and then falls behind.
func (a *agent) passEvents(ctx context.Context, d dice) {
	defer a.events.Close()
	pass := func(wake func()) {
		if !d.coarse {
			time.Sleep(d.upTo(time.Millisecond)) // not to race with the call that the same status has released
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
func (a *agent) readAround(ctx context.Context, d dice) {
	for d.pause(ctx, 3*time.Second) {
		impatient, cancel := context.WithTimeout(ctx, d.upTo(callTimeout))
		_, _ = a.statusAfter(impatient, a.machine.anyPod(d), time.Now().Add(time.Second-d.upTo(4*time.Second)))
		cancel()
	}
}
