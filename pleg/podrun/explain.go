package podrun

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/capacity"
	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/probe"
	"github.com/podrig/podrig/workqueue/lifecycle"
	"github.com/podrig/podrig/workqueue/outbox"
)

// Explanation says how a pod is, and what it is waiting for. It has no command, variable, URL or
// output of a container.
type Explanation struct {
	ID   pleg.PodID `json:"id"`
	Name string     `json:"name"` // "namespace/name", or as much of it as is set, or else the ID
	// State is what kubectl shows as STATUS, such as Running, Init:0/2, CrashLoopBackOff or Terminating.
	State      string    `json:"state"`
	Ready      int       `json:"ready"`      // how many apps and sidecars are ready
	Containers int       `json:"containers"` // how many there are
	Restarts   int       `json:"restarts"`
	StartTime  time.Time `json:"startTime,omitzero"`
	// Why is the answer, in a sentence. Since is when that wait began, and zero if the pod waits for nothing.
	Why    string    `json:"why"`
	Since  time.Time `json:"since,omitzero"`
	Events []Event   `json:"events"` // the latest, oldest first
}

// Explain says what a pod is waiting for, since when, and what that is waiting for in turn.
func (r *Runner[C]) Explain(id pleg.PodID) (Explanation, bool) {
	r.mu.Lock()
	e := r.pods[id]
	if e == nil {
		r.mu.Unlock()
		return Explanation{}, false
	}
	x := e.summaryLocked()
	r.mu.Unlock()

	if wait := r.waitOf(e, true); wait.For != "" {
		x.Why, x.Since = fmt.Sprintf("%s %s.", x.Name, r.phrase(wait)), wait.Since
	} else {
		x.Why = fmt.Sprintf("%s is %s, and is waiting for nothing.", x.Name, x.State)
	}
	return x, true
}

func (r *Runner[C]) phrase(w podplan.Wait) string {
	text := "is waiting for " + w.For
	if !w.Since.IsZero() {
		text = fmt.Sprintf("has been waiting %s for %s", r.cfg.Clock.Since(w.Since).Round(time.Second), w.For)
	}
	if left := r.cfg.Clock.Until(w.Until); !w.Until.IsZero() && left > 0 {
		text += fmt.Sprintf(" (%s left)", left.Round(time.Second))
	}
	return text
}

// waitOf returns the wait that tells most, or a zero one. With follow, it adds what a
// predecessor is waiting for.
func (r *Runner[C]) waitOf(e *entry[C], follow bool) podplan.Wait {
	r.mu.Lock()
	wait, holder := r.waitLocked(e)
	pod := e.shown.Pod
	r.mu.Unlock()
	if holder != nil && follow {
		if next := r.waitOf(holder, false); next.For != "" {
			wait.For += ", which " + r.phrase(next)
		}
	}
	if wait.Action.Kind == podplan.ActionPrepareVolumes {
		guard.Hook(r.cfg.Logger, "Volumes.Awaited", func() {
			if awaited := r.cfg.Volumes.Awaited(pod); awaited != "" {
				wait.For += ": " + bounded.Text(awaited, 1<<10)
			}
		})
	}
	return wait
}

func (r *Runner[C]) waitLocked(e *entry[C]) (_ podplan.Wait, predecessor *entry[C]) {
	wait := podplan.Wait{Since: e.since}
	room, needsRoom := r.workers.Waiting(e.id)
	switch {
	case !r.hasStarted():
		wait.For = "the runtime to be listed"
	case e.gone:
		wait.For = "the control plane to take its last status"
	case r.workers.Phase(e.id) == lifecycle.PhaseWaiting:
		wait.For = "its predecessor to end"
		if predecessor = r.predecessorLocked(e); predecessor != nil {
			wait.For = fmt.Sprintf("its predecessor %s to end", predecessor.id)
		}
	case needsRoom:
		wait.For, wait.Since = "room on the node: "+strings.TrimSuffix(room.Message, "."), room.Since
	case e.stages[""].For != "" && r.cfg.Clock.Since(e.stages[""].Since) >= time.Second:
		wait = e.stages[""]
	case len(e.waits) > 0:
		wait = e.waits[0]
		if pull, ok := e.stages[wait.Container]; ok && wait.Action.Kind == podplan.ActionStart {
			wait.For = pull.For
		}
	case e.status.StartTime.IsZero() && !e.stopped:
		wait.For = "its turn to be admitted"
	}
	return wait, predecessor
}

// predecessorLocked returns the pod that holds e's name.
func (r *Runner[C]) predecessorLocked(e *entry[C]) *entry[C] {
	for id, other := range r.pods {
		if other != e && other.shown.Name == e.shown.Name && other.shown.Namespace == e.shown.Namespace {
			if phase := r.workers.Phase(id); phase != lifecycle.PhaseAbsent && phase != lifecycle.PhaseWaiting {
				return other
			}
		}
	}
	return nil
}

func (w *worker[C]) showWaits(waits []podplan.Wait) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.entry.waits = waits
}

// showFailure puts a call of the worker's own before the plan's waits, until the next plan.
func (w *worker[C]) showFailure(call string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	prefix := fmt.Sprintf("another try of %s, which failed: ", call)
	if !strings.HasPrefix(w.failure.For, prefix) {
		w.failure.Since = w.cfg.Clock.Now()
	}
	w.failure.For = prefix + bounded.Text(err.Error(), 1<<10)
	w.entry.waits = []podplan.Wait{w.failure}
}

// stage notes a call that the plan does not know of, for a container or else for the whole pod.
func (w *worker[C]) stage(container, what string) (done func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	e := w.entry
	if e.stages == nil {
		e.stages = map[string]podplan.Wait{}
	}
	e.stages[container] = podplan.Wait{For: what, Since: w.cfg.Clock.Now()}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(e.stages, container); len(e.stages) == 0 {
			e.stages = nil
		}
	}
}

func (e *entry[C]) summaryLocked() Explanation {
	x := Explanation{ID: e.id, Name: e.shown.title(), State: stateOf(e.status), StartTime: e.status.StartTime, Events: slices.Clone(e.events)}
	if e.deletion != nil || e.gone {
		x.State = "Terminating"
	}
	for _, c := range e.status.Containers {
		x.Restarts += c.Restarts
		if c.Role != podplan.RoleInit {
			x.Containers++
			if c.Ready {
				x.Ready++
			}
		}
	}
	return x
}

// stateOf follows kubectl.
func stateOf(s Status) string {
	switch {
	case s.Reason != "":
		return s.Reason
	case s.Phase == podplan.Succeeded:
		return "Completed"
	case s.StartTime.IsZero():
		return string(podplan.Pending)
	}
	initializing := !s.Condition(podplan.Initialized).True
	inits := slices.IndexFunc(s.Containers, func(c podplan.ContainerStatus) bool { return c.Role == podplan.RoleApp })
	for i, c := range s.Containers {
		trouble := c.Reason
		if c.State == podplan.StateTerminated && c.Current.ExitCode != 0 {
			trouble = c.Current.Reason
		}
		switch {
		case i >= inits && trouble != "":
			return trouble
		case i >= inits || !initializing || c.Role == podplan.RoleInit && c.Ready || c.Role == podplan.RoleSidecar && c.Started:
		case trouble != "" && trouble != "PodInitializing":
			return "Init:" + trouble
		default:
			return fmt.Sprintf("Init:%d/%d", i, inits)
		}
	}
	return string(s.Phase)
}

// Snapshot is what a Runner and its parts are waiting on. It has no secret of a pod's.
type Snapshot struct {
	Pods       []Explanation `json:"pods"`       // by name
	OldestCall time.Duration `json:"oldestCall"` // see [Runner.OldestCall]

	PLEG     pleg.Snapshot      `json:"pleg"`
	Workers  lifecycle.Snapshot `json:"workers"`
	Probes   probe.Snapshot     `json:"probes"`
	Reports  outbox.Snapshot    `json:"reports"`
	Eviction eviction.Snapshot  `json:"eviction"`
	Capacity capacity.Snapshot  `json:"capacity"`
}

// Snapshot explains every pod, and adds the parts' own snapshots.
func (r *Runner[C]) Snapshot() Snapshot {
	return Snapshot{
		Pods: r.explainAll(), OldestCall: r.OldestCall(),
		PLEG: r.statuses.Snapshot(), Workers: r.workers.Snapshot(), Probes: r.prober.Snapshot(), Reports: r.reports.Snapshot(),
		Eviction: r.workers.Pressure().Snapshot(), Capacity: r.workers.Ledger().Snapshot(),
	}
}

func (r *Runner[C]) explainAll() []Explanation {
	r.mu.Lock()
	ids := slices.Collect(maps.Keys(r.pods))
	r.mu.Unlock()
	pods := make([]Explanation, 0, len(ids))
	for _, id := range ids {
		if x, ok := r.Explain(id); ok {
			pods = append(pods, x)
		}
	}
	slices.SortFunc(pods, func(a, b Explanation) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return pods
}
