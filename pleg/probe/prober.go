package probe

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/internal/overdue"
	"github.com/podrig/podrig/pleg"
)

// Internals
//
// An instance (instance.go) holds the rules: which probes should be running, and
// what their answers add up to. The Prober gives each such probe a schedule, which
// is a timer between checks and a goroutine during one. After every change to an
// instance, rescheduleLocked (run.go) makes its schedules match.
//
// There is one lock. Checks, hooks and the changed function run without it.

// Tracker is the part of a [Prober] that a pod's worker uses.
type Tracker interface {
	Sync(status pleg.PodStatus, probesOf func(pleg.ContainerStatus) Container) error
	Result(id pleg.PodID, containerID string) Result
	Terminate(id pleg.PodID)
	Remove(id pleg.PodID)
}

var _ Tracker = (*Prober)(nil)

// Prober runs the probes of many pods. It is safe for concurrent use.
type Prober struct {
	cfg     Config
	changed func(pleg.PodID)
	checks  sync.WaitGroup // the checks in progress, for Run to wait for
	calls   *overdue.Tracker

	mu   sync.Mutex      // guards the fields below, and all that they point to
	ctx  context.Context // Run's; nil before it
	pods map[pleg.PodID]*pod
}

type pod struct {
	terminating bool
	containers  []*container // in the order in which Sync found them
}

// find returns the instance with that ID, or nil.
func (p *pod) find(id string) *container {
	for _, c := range p.containers {
		if c.id == id {
			return c
		}
	}
	return nil
}

type container struct {
	*instance
	pod       pleg.PodID
	id, name  string
	adopted   bool               // it had started under an earlier agent
	schedules map[Kind]*schedule // one for each probe that the instance wants, during Run
}

// New returns a Prober. It calls changed when a check has changed Started, Ready
// or Failed of one of the pod's containers; lifecycle's Wake fits.
func New(changed func(pleg.PodID), cfg Config) (*Prober, error) {
	if changed == nil {
		return nil, errors.New("probe: the changed function is nil")
	}
	cfg.Clock = conf.Clock(cfg.Clock)
	cfg.Logger = conf.Logger(cfg.Logger)
	return &Prober{cfg: cfg, changed: changed, calls: overdue.NewTracker(cfg.Clock, cfg.Logger), pods: map[pleg.PodID]*pod{}}, nil
}

// Run runs checks until ctx ends, then cancels those in progress and waits for them.
// It can be called once. The other methods work before and after it, but nothing is
// checked then.
func (p *Prober) Run(ctx context.Context) error {
	p.mu.Lock()
	if p.ctx != nil {
		p.mu.Unlock()
		return errors.New("probe: Run was called before")
	}
	p.ctx = ctx
	p.rescheduleAllLocked()
	p.mu.Unlock()

	<-ctx.Done()

	p.mu.Lock()
	p.rescheduleAllLocked()
	p.mu.Unlock()
	p.checks.Wait()
	return nil
}

// Sync makes the pod's probes follow its status. It asks probesOf, once, how to
// probe each running instance that it has not seen. It stops probing those that
// have exited, and forgets those that are gone. Calls for one pod must not overlap.
//
// The error names each instance whose probes are invalid. That instance is not
// probed, and so is not ready, and the next Sync asks again. The others are probed.
func (p *Prober) Sync(status pleg.PodStatus, probesOf func(pleg.ContainerStatus) Container) error {
	var errs []error
	for _, c := range p.update(status) {
		probes := probesOf(c)
		if err := probes.complete(); err != nil {
			errs = append(errs, fmt.Errorf("probe: container %s: %w", c.Name, err))
			continue
		}
		p.add(status.ID, c, probes)
	}
	return errors.Join(errs...)
}

// update applies status to the known instances, and returns the new ones that run.
func (p *Prober) update(status pleg.PodStatus) (added []pleg.ContainerStatus) {
	p.mu.Lock()
	defer p.mu.Unlock()
	known := p.getOrCreateLocked(status.ID)

	states := make(map[string]pleg.State, len(status.Containers))
	for _, c := range status.Containers {
		states[c.ID] = c.State
		if c.State == pleg.StateRunning && known.find(c.ID) == nil {
			added = append(added, c)
		}
	}
	var kept []*container
	for _, c := range known.containers {
		state, present := states[c.id]
		if !present || state == pleg.StateExited {
			c.markExited()
			p.rescheduleLocked(c)
		}
		if present {
			kept = append(kept, c)
		}
	}
	known.containers = kept
	return added
}

func (p *Prober) getOrCreateLocked(id pleg.PodID) *pod {
	known, ok := p.pods[id]
	if !ok {
		known = new(pod)
		p.pods[id] = known
	}
	return known
}

func (p *Prober) add(id pleg.PodID, status pleg.ContainerStatus, probes Container) {
	p.mu.Lock()
	defer p.mu.Unlock()
	known, ok := p.pods[id]
	if !ok || known.find(status.ID) != nil {
		return // another call came in between
	}
	c := &container{
		instance:  newInstance(probes, localStart(status.StartedAt, p.cfg.Clock.Now())),
		pod:       id,
		id:        status.ID,
		name:      status.Name,
		adopted:   probes.Previous.Started,
		schedules: map[Kind]*schedule{},
	}
	c.terminating = known.terminating
	known.containers = append(known.containers, c)
	p.rescheduleLocked(c)
}

// localStart restates the runtime's start time as one derived from now, so that it
// has now's monotonic reading and later steps of the wall clock do not matter.
// A start that is unknown or in the future counts as now.
func localStart(startedAt, now time.Time) time.Time {
	if startedAt.IsZero() || startedAt.After(now) {
		return now
	}
	return now.Add(-now.Sub(startedAt))
}

// Result returns what the probes say of an instance. It is zero for one that Sync
// has not seen running.
func (p *Prober) Result(id pleg.PodID, containerID string) Result {
	p.mu.Lock()
	defer p.mu.Unlock()
	known, ok := p.pods[id]
	if !ok || known.find(containerID) == nil {
		return Result{}
	}
	return known.find(containerID).result
}

// Terminate stops the pod's startup and liveness probes, so that a container is
// not failed for shutting down. That holds for instances that Sync finds later too.
// Readiness goes on until Remove.
func (p *Prober) Terminate(id pleg.PodID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	known := p.getOrCreateLocked(id)
	known.terminating = true
	for _, c := range known.containers {
		c.terminating = true
		p.rescheduleLocked(c)
	}
}

// Remove cancels the pod's checks and forgets it. Each pod that was given to Sync or
// Terminate needs it.
func (p *Prober) Remove(id pleg.PodID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	known, ok := p.pods[id]
	if !ok {
		return
	}
	for _, c := range known.containers {
		c.markExited()
		p.rescheduleLocked(c)
	}
	delete(p.pods, id)
}
