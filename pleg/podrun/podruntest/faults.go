package podruntest

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"time"
)

// part is what answers a call, and may be down as a whole.
type part string

const (
	partRuntime      part = "the runtime"
	partStore        part = "the store"
	partControlPlane part = "the control plane"
	partMachine      part = "the source of statistics"
	partOwn          part = "what the agent calls through Do"
)

var parts = []part{partRuntime, partStore, partControlPlane, partMachine, partOwn, partRuntime, partRuntime, partStore}

// opOwn stands for every Op of the user's.
const opOwn Op = ""

// faultyOps has each Op once, and then again those that matter most.
var faultyOps = []Op{
	OpStart, OpCreate, OpStop, OpRemove, OpInspect, OpList, OpPull, OpExec, OpStartSandbox, OpStopSandbox, OpRemoveSandbox,
	OpSave, OpDelete, OpLoad, OpReport, OpPods, OpObserve, OpMeasure, opOwn,
	OpStart, OpStop, OpRemove, OpInspect, OpSave, OpSave, OpReport, OpReport,
}

func (op Op) part() part {
	switch op {
	case OpList, OpInspect, OpPull, OpExec:
		return partRuntime
	case OpLoad, OpSave, OpDelete:
		return partStore
	case OpPods, OpReport:
		return partControlPlane
	case OpObserve, OpMeasure:
		return partMachine
	}
	if op.changesRuntime() {
		return partRuntime
	}
	return partOwn
}

// changesRuntime is true of the calls that may take effect after their caller has given up or died.
func (op Op) changesRuntime() bool {
	switch op {
	case OpCreate, OpStart, OpStop, OpRemove, OpStartSandbox, OpStopSandbox, OpRemoveSandbox:
		return true
	}
	return false
}

// kind is what a fault is armed for.
func (op Op) kind() Op {
	if op.part() == partOwn {
		return opOwn
	}
	return op
}

// mishap is what happens to a call, as the story tells it.
type mishap string

const (
	fails       mishap = "fails"
	losesReply  mishap = "takes effect, and its reply is lost"
	hangs       mishap = "hangs for good"
	hangsAfter  mishap = "takes effect, and then hangs for good"
	isSlow      mishap = "is slow to arrive"
	repliesLate mishap = "takes effect, and is slow to reply"
	landsLate   mishap = "fails, and is still on its way"
	crashBefore mishap = "is next, and the agent crashes"
	crashAfter  mishap = "takes effect, and the agent crashes"
)

var mishaps = []mishap{fails, losesReply, hangs, hangsAfter, isSlow, repliesLate, landsLate, crashBefore, crashAfter}

// fault waits for a call.
type fault struct {
	op     Op
	skip   int // so many calls go by first
	mishap mishap
	length time.Duration // of the delay, or of the agent's absence
}

// callKey is what a call's latency depends on, with how many such calls came before. So it does
// not depend on the order in which goroutines run.
type callKey struct {
	op                 Op
	pod, container, id string
}

func (c Call) key() callKey {
	key := callKey{c.Op, string(c.Pod), c.Container, c.ID}
	if c.Op == OpExec && len(c.Command) > 0 {
		key.container = c.Command[0]
	}
	return key
}

func (k callKey) hash() uint64 {
	hash := fnv.New64a()
	for _, text := range []string{string(k.op), k.pod, k.container, k.id} {
		_, _ = hash.Write([]byte(text)) // it cannot fail
	}
	return hash.Sum64()
}

// fate is what will happen to one call.
type fate struct {
	fault
	there, back time.Duration // the latencies, in nanoseconds, so that no two calls end together
	survives    bool          // it takes effect even if its caller gives up meanwhile
}

const maxLatency = 3 * time.Millisecond

func (w *World[C]) fateOf(c Call) (f fate) {
	key := c.key()
	w.nth[key]++
	dice := rand.NewPCG(key.hash(), w.nth[key]<<8|uint64(w.script.timing))
	if w.learner != nil && w.storm.Err() == nil {
		w.learner.learn(c, len(w.result.Story))
	}
	f.there, f.back = 1+time.Duration(dice.Uint64()%uint64(maxLatency)), 1+time.Duration(dice.Uint64()%uint64(maxLatency))
	f.survives = c.Op.changesRuntime() && dice.Uint64()%4 > 0
	w.result.Digest += rand.NewPCG(dice.Uint64(), uint64(c.At.Sub(w.began))).Uint64()

	for _, armed := range w.armed {
		if armed.op == c.Op.kind() {
			armed.skip--
		}
	}
	if at := slices.IndexFunc(w.armed, func(armed *fault) bool { return armed.op == c.Op.kind() && armed.skip < 0 }); at >= 0 {
		f.fault = *w.armed[at]
		w.armed = slices.Delete(w.armed, at, at+1)
	} else if w.flaky[c.Op.part()] > 0 && c.Op != OpList && dice.Uint64()%4 == 0 {
		f.fault = fault{mishap: choose(mishaps, byte(dice.Uint64())), length: choose(lengths, byte(dice.Uint64()))}
	}
	if f.mishap == landsLate && !c.Op.changesRuntime() {
		f.mishap = fails
	}
	if f.mishap != "" {
		w.note("%s %s", c, f.mishap)
	} else if w.down[c.Op.part()] > 0 {
		f.mishap = fails
	}
	switch f.mishap {
	case isSlow, landsLate:
		f.there += f.length
	case repliesLate:
		f.back += f.length
	}
	return f
}

var errCrashed = fmt.Errorf("%w: the agent has crashed", ErrInjected)

// callUnlocked is call for an effect that must not run under the lock.
func (p *process[C]) callUnlocked(ctx context.Context, c Call, effect func() error) error {
	return p.call(ctx, c, func() error {
		p.mu.Unlock()
		defer p.mu.Lock()
		return effect()
	})
}

// call carries one call of the agent to the world and back. effect runs under the lock.
func (p *process[C]) call(ctx context.Context, c Call, effect func() error) error {
	c.At = p.now()
	if p.alive.Err() != nil {
		p.sleep(context.Background(), 100*time.Millisecond) // so that a dead agent's retries let time pass
		return errCrashed
	}
	for _, see := range p.onCall {
		see(c)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.countCall(c)
	p.checkCall(c)
	// Calls that are made in one instant get here in any order. Each waits for an instant of its
	// own, so that it is always the same one that meets a fault, or is cancelled in time.
	err := p.wait(context.Background(), 1+time.Duration(c.key().hash()%uint64(10*time.Microsecond)))
	if err = cmp.Or(err, ctx.Err()); err == nil {
		err = p.carry(ctx, c, p.fateOf(c), effect)
	}
	p.returned(c, err)
	return err
}

// carry holds the lock, except while it waits.
func (p *process[C]) carry(ctx context.Context, c Call, f fate, effect func() error) error {
	injected := func() error { return fmt.Errorf("%w: %s", ErrInjected, c) }
	p.faulted = p.faulted || f.mishap != ""
	switch f.mishap {
	case crashBefore:
		p.crash(f.length)
		return errCrashed
	case hangs:
		return p.hang(ctx, c)
	case landsLate:
		p.landLate(c, f.there, effect)
		return injected()
	}
	if err := p.wait(ctx, f.there); err != nil {
		if f.survives && f.mishap != fails {
			p.landLate(c, c.At.Add(f.there).Sub(p.now()), effect)
		}
		return err
	}
	if f.mishap == fails {
		return injected()
	}
	err := effect()
	switch f.mishap {
	case crashAfter:
		p.crash(f.length)
		return errCrashed
	case hangsAfter:
		return p.hang(ctx, c)
	case losesReply:
		err = injected()
	}
	if gaveUp := p.wait(ctx, f.back); gaveUp != nil {
		return gaveUp
	}
	return err
}

// wait releases the lock for d, and says why the caller has given up, if it has.
func (p *process[C]) wait(ctx context.Context, d time.Duration) error {
	p.mu.Unlock()
	p.sleep(ctx, d)
	p.mu.Lock()
	if p.alive.Err() != nil {
		return errCrashed
	}
	return ctx.Err()
}

// hang ends only with the call's context or the process. The end of the faults does not
// end it, since that would hide a missing timeout.
func (p *process[C]) hang(ctx context.Context, c Call) error {
	p.hung[&c] = true
	p.mu.Unlock()
	err := errCrashed
	select {
	case <-ctx.Done():
		err = ctx.Err()
	case <-p.alive.Done():
	}
	p.mu.Lock()
	delete(p.hung, &c)
	p.unhungAt = p.now()
	return err
}

// landLate has a request take effect with nobody waiting for it.
func (w *World[C]) landLate(c Call, d time.Duration, effect func() error) {
	w.after(d, func() {
		// Nothing would tell this from the work of the pod's successor, so no agent could cope with it.
		if successor := w.wantedAs(c.Pod); c.podVersion != "" && successor != nil && successor.spec.Version != c.podVersion {
			return
		}
		if r := w.runs[c.ID]; r != nil && c.Op == OpStart && w.instances[c.ID] != nil {
			r.life.startedLate = true
		}
		w.note("%s arrives, though its caller has given up", c)
		_ = effect() // nobody is left to hear of it
	})
}

// returned notes what the agent has learnt from a call.
func (p *process[C]) returned(c Call, err error) {
	r := p.runs[c.ID]
	switch {
	case p.alive.Err() != nil:
	case c.Op == OpSave && err != nil:
		p.saveFailed = true
	case r == nil:
	case c.Op == OpStart && err == nil:
		r.confirmed = true
	case c.Op == OpExec && err != nil && slices.Equal(c.Command, []string{commandPostStart}):
		r.failedAt = earliest(r.failedAt, c.At)
	}
}
