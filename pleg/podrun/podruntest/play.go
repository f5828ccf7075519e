package podruntest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/evictiontest"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
)

// Result is how one run went.
type Result struct {
	Scenario Scenario
	// Story is what happened, up to the first rule that was broken.
	Story []Line
	// Rule is empty if the agent kept to all. Otherwise Broken says when and how it did not.
	Rule   Rule
	Broken Line
	// Calls counts the agent's calls. Two runs have the same Digest if they made the same calls at the same instants.
	Calls  int
	Digest uint64

	frozen bool // virtual time stood still, and the run's goroutines are still there
}

// Line is one thing that happened, and how long into the run.
type Line struct {
	At   time.Duration
	Text string
}

func (l Line) String() string { return fmt.Sprintf("%10.3fs  %s", l.At.Seconds(), l.Text) }

// String returns the story as a timeline, with the broken rule at its end.
func (r Result) String() string {
	var text strings.Builder
	for _, line := range r.Story {
		fmt.Fprintln(&text, line)
	}
	if r.Rule != "" {
		fmt.Fprintf(&text, "%s\n%11s  BROKEN: %s\n", r.Broken, "", r.Rule)
	}
	return text.String()
}

// Play runs one scenario in virtual time, and returns how it went. It does not fail t.
// Do not call it inside a synctest bubble.
func Play[C any](t *testing.T, agent Agent[C], cfg Config[C], s Scenario) Result {
	return play(t, agent, cfg, s, nil)
}

func play[C any](t *testing.T, agent Agent[C], cfg Config[C], s Scenario, learner *learner) Result {
	if cfg.Patience <= 0 {
		cfg.Patience = defaultPatience
	}
	var world atomic.Pointer[World[C]]
	var progress atomic.Uint64
	var bubble string
	leaked := make(chan bool, 1)
	go func() {
		defer func() {
			// synctest panics if goroutines outlast the bubble.
			p := recover()
			if p != nil && !strings.HasPrefix(fmt.Sprint(p), "deadlock") {
				panic(p)
			}
			leaked <- p != nil
		}()
		synctest.Test(t, func(*testing.T) {
			bubble = currentBubble()
			w := newWorld(cfg, s.decode(), &progress)
			w.learner = learner
			world.Store(w)
			w.run(agent)
		})
	}()
	leaks, ended := await(leaked, &progress)

	w := world.Load()
	w.mu.Lock()
	defer w.mu.Unlock()
	r := w.result
	r.Scenario, r.Story, r.frozen = s, slices.Clone(r.Story), !ended
	switch at := w.changedAt.Sub(w.began); {
	case r.Rule != "":
	case !ended:
		r.Rule = RuleNoSpin
		r.Broken = Line{at, "virtual time stands still: a goroutine spins, or waits for a mutex or real I/O\n" + stacks(bubble, false)}
	case leaks:
		r.Rule, r.Broken = RuleAgentEnds, Line{at, "a goroutine is left\n" + stacks(bubble, true)}
	}
	return r
}

func newWorld[C any](cfg Config[C], s script, progress *atomic.Uint64) *World[C] {
	w := &World[C]{
		cfg: cfg, script: s, progress: progress, host: new(evictiontest.Node),
		records: map[string][]byte{}, reports: map[pleg.PodID]podrun.Report[C]{},
		lives: map[lifeKey]*life[C]{}, runs: map[string]*run[C]{},
		down: map[part]int{}, flaky: map[part]int{}, hung: map[*Call]bool{}, nth: map[callKey]uint64{},
	}
	w.machine = NewRuntime(RuntimeConfig[C]{NoHints: s.flags&flagNoHints != 0, NoCalls: true, Behavior: w.behaviorOf}).machine
	w.machine.observe = w.observe
	w.began, w.changedAt = w.now(), w.now()
	w.ctx, w.end = context.WithCancel(context.Background())
	w.storm, w.calm = context.WithCancel(w.ctx)
	w.host.SetCapacity(eviction.MemoryAvailable, capacity)
	w.host.SetCapacity(eviction.NodeFSAvailable, capacity)
	return w
}

func (w *World[C]) behaviorOf(c podrun.Instance[C]) Behavior {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l := w.lives[lifeKey{c.Pod.ID, c.Pod.Version}]; l != nil {
		return l.behaviorOf(c.Name)
	}
	return Behavior{}
}

// run plays the steps, waits for the node to converge, deletes every pod, and ends the agent.
func (w *World[C]) run(agent Agent[C]) {
	if w.cfg.Setup != nil {
		w.cfg.Setup(w)
	}
	restarting, stopRestarting := context.WithCancel(w.ctx)
	defer stopRestarting()
	first := w.boot(agent)
	w.goroutines.Go(func() { w.supervise(restarting, first, agent) })

	w.playSteps()
	if w.settle(stableFor, slices.Concat(w.converged(), w.eventually)) {
		w.deleteAll()
		if w.settle(0, slices.Concat(w.converged(), []check{{RuleNothingLeft, w.recordsLeft}}, w.finally)) {
			stopRestarting()
			w.stopAgent()
		}
	}
	w.end()

	// Virtual time stops when this returns, and what is left then counts as a leak.
	waiting, done := context.WithCancel(context.Background())
	go func() {
		defer done()
		w.goroutines.Wait()
	}()
	w.sleep(waiting, w.cfg.Patience)
	w.sleep(context.Background(), time.Minute)
}

// lastWait follows the last step, so that the faults that are still armed can strike.
const lastWait = 20 * time.Second

func (w *World[C]) playSteps() {
	for _, s := range w.script.steps {
		if w.learner != nil {
			w.mu.Lock()
			w.learner.taken.steps = append(w.learner.taken.steps, s)
			w.mu.Unlock()
		}
		if w.take(s); !w.sleep(w.ctx, choose(waits, s.wait)+time.Nanosecond) {
			return
		}
	}
	w.sleep(w.ctx, lastWait)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.armed = nil
	w.calm()
}

func (w *World[C]) deleteAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.note("the node has converged, and the control plane deletes every pod")
	for _, l := range w.wantedLives() {
		l.endedAt = w.now()
	}
}

func (w *World[C]) stopAgent() {
	w.mu.Lock()
	w.agent.stopping = true
	w.agent.stop()
	last := w.agent
	w.mu.Unlock()
	if w.sleep(last.alive, w.cfg.Patience) {
		w.Fail(RuleAgentEnds, "the agent has not returned %s after its context ended", w.cfg.Patience)
	}
}
