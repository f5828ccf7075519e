package podruntest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/podrig/podrig/eviction/evictiontest"
	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
)

// World is all that outlives the agent in one run: the runtime, the store, the machine and the
// control plane. [Config.Setup] gets it, to add rules and events of your own. It is safe for
// concurrent use, but call OnCall, Eventually, Finally and Event only in Setup.
type World[C any] struct {
	*machine[C] // its lock guards the rest too
	cfg         Config[C]
	script      script
	began       time.Time
	ctx         context.Context // ends with the run, or at its first failure
	end         context.CancelFunc
	storm       context.Context // ends when the faults do
	calm        context.CancelFunc
	goroutines  sync.WaitGroup
	progress    *atomic.Uint64 // moves while virtual time does

	onCall              []func(Call)
	eventually, finally []check
	events              []event

	host    *evictiontest.Node
	records map[string][]byte
	reports map[pleg.PodID]podrun.Report[C] // the last of each pod
	agent   *process[C]                     // the latest, which may be dead

	history []*life[C] // in the order of their creation
	lives   map[lifeKey]*life[C]
	runs    map[string]*run[C]

	armed   []*fault
	down    map[part]int   // how many outages each part is in
	flaky   map[part]int   // the same for times in which some of its calls meet a mishap
	hung    map[*Call]bool // the calls that hang now
	pending int            // changes that are yet to take effect, or to be undone
	nth     map[callKey]uint64

	pressed    bool      // there has been pressure
	preempting bool      // a static pod has asked for the device
	saveFailed bool      // some Save has returned an error
	shutDownAt time.Time // when an agent that was asked to end last did
	unhungAt   time.Time // when a call last ceased to hang
	changedAt  time.Time // of the last line of the story

	learner *learner // nil unless the calls are to be learnt
	result  Result
}

type event struct {
	name string
	do   func(arg byte)
}

// OnCall has f see each call of a live agent as it is made. Use it with Fail for a rule that always holds.
func (w *World[C]) OnCall(f func(Call)) { w.onCall = append(w.onCall, f) }

// Eventually adds a rule that has to hold, and stay so, once the faults have stopped.
func (w *World[C]) Eventually(rule Rule, test func() error) {
	w.eventually = append(w.eventually, check{rule, test})
}

// Finally adds a rule that has to hold at the end, when every pod has been deleted.
func (w *World[C]) Finally(rule Rule, test func() error) {
	w.finally = append(w.finally, check{rule, test})
}

// Event adds something that a scenario can make happen. do must not block, and should take
// all its choices from arg, which shrinks towards zero.
func (w *World[C]) Event(name string, do func(arg byte)) {
	w.events = append(w.events, event{name, do})
}

// Go runs f beside the agent, and through its crashes. The context ends when the faults
// stop, and f has to return before the node counts as converged.
func (w *World[C]) Go(f func(context.Context)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending++
	w.goroutines.Go(func() {
		f(w.storm)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.pending--
	})
}

// Seed is for the random choices of your own fakes. The scenario fixes it, and it stays when steps are dropped.
func (w *World[C]) Seed() uint64 { return uint64(w.script.flags)<<8 | uint64(w.script.timing) }

// Fail ends the run, because a rule was broken.
func (w *World[C]) Fail(rule Rule, format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fail(rule, format, args...)
}

// Note adds a line to the story. A node does not count as converged while lines are added.
func (w *World[C]) Note(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.note(format, args...)
}

// Containers is the part of a [Runtime] that a [World] gives out.
type Containers interface {
	Pods() []pleg.PodID
	Status(pod pleg.PodID) pleg.PodStatus
	Running(pod pleg.PodID) (names []string)
	Exit(pod pleg.PodID, container string, code int) bool
}

// Runtime shows what is true in the runtime, with no faults, and can have a container exit.
func (w *World[C]) Runtime() Containers { return &Runtime[C]{machine: w.machine} }

// Wanted returns the pods that the control plane has now. They are read-only.
func (w *World[C]) Wanted() []podrun.Pod[C] {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.wantedPods()
}

// Reported returns the last report of a pod that has reached the control plane, if any has.
func (w *World[C]) Reported(id pleg.PodID) (podrun.Report[C], bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	r, ok := w.reports[id]
	return r, ok
}

// Want gives the control plane a pod of your own, in place of any with its ID or Name. No pod of
// the run may have had both its ID and its Version. Steps of the scenario may change or delete it
// like any other.
func (w *World[C]) Want(pod podrun.Pod[C]) {
	pod.Containers = slices.Clone(pod.Containers)
	for i, c := range pod.Containers {
		pod.Containers[i].Version = cmp.Or(c.Version, "v1") // the rules tell instances apart by it
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.want(&life[C]{spec: pod})
}

// The methods below need the lock, except for now and sleep.

func (w *World[C]) now() time.Time { return w.machine.cfg.Clock.Now() }

// sleep reports whether ctx is still live.
func (w *World[C]) sleep(ctx context.Context, d time.Duration) bool {
	w.progress.Add(1)
	_ = alarm.Sleep(ctx, w.machine.cfg.Clock, w.now().Add(d)) // the error is the context's
	return ctx.Err() == nil
}

// after runs f under the lock when d has passed. The node cannot converge before.
func (w *World[C]) after(d time.Duration, f func()) {
	w.pending++
	alarm.At(w.machine.cfg.Clock, w.now().Add(d), func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.pending--
		f()
	})
}

func (w *World[C]) note(format string, args ...any) {
	if w.ctx.Err() == nil {
		w.changedAt = w.now()
		w.result.Story = append(w.result.Story, Line{w.changedAt.Sub(w.began), fmt.Sprintf(format, args...)})
	}
}

func (w *World[C]) fail(rule Rule, format string, args ...any) {
	if w.ctx.Err() == nil {
		w.result.Rule, w.result.Broken = rule, Line{w.now().Sub(w.began), fmt.Sprintf(format, args...)}
		w.end()
	}
}

func (w *World[C]) wantedLives() []*life[C] {
	return slices.DeleteFunc(slices.Clone(w.history), func(l *life[C]) bool { return !l.wanted() })
}

func (w *World[C]) wantedPods() (pods []podrun.Pod[C]) {
	for _, l := range w.wantedLives() {
		pods = append(pods, l.spec)
	}
	return pods
}

// wantedAs returns the wanted pod with that ID, or nil.
func (w *World[C]) wantedAs(id pleg.PodID) *life[C] {
	for _, l := range w.history {
		if l.wanted() && l.spec.ID == id {
			return l
		}
	}
	return nil
}

func (w *World[C]) want(l *life[C]) {
	title := string(l.spec.ID)
	for _, old := range w.wantedLives() {
		switch {
		case old.spec.ID == l.spec.ID:
			old.endedAt, title = w.now(), "a new version of "+title
		case old.spec.Name == l.spec.Name && l.spec.Name != "":
			old.endedAt, title = w.now(), fmt.Sprintf("%s in place of %s", title, old.spec.ID)
		}
	}
	w.add(l)
	w.preempting = w.preempting || l.isStatic() && l.needsDevice()
	w.note("the control plane wants %s (%s)", title, l.describe())
}

func (w *World[C]) add(l *life[C]) {
	l.createdAt, l.outdatedAt = w.now(), map[[2]string]time.Time{}
	w.history, w.lives[lifeKey{l.spec.ID, l.spec.Version}] = append(w.history, l), l
}
