package podruntest

import (
	"slices"
)

// cleanRun has no fault. It takes a service through its life, with a job beside it.
func cleanRun(flags byte) script {
	create := func(name byte, f features) step {
		return step{kind: byte(stepCreate), target: name, a: byte(f), b: byte(f >> 8)}
	}
	return script{flags: flags, steps: []step{
		create(0, hasInit|hasSidecar|hasReadiness|hasPreStop|hasPostStart),
		create(1, isJob),
		{kind: byte(stepExit), a: 1},
		{kind: byte(stepChange), a: 2},
		{kind: byte(stepDelete), target: 1},
		create(0, 0),
	}}
}

// learner notes the calls of a run, as the steps that would crash the agent at each.
type learner struct {
	counts  map[Op]int
	seen    map[callKey]int // how long the story was at the last such call
	crashes []step
}

// learn leaves out a poll if nothing has happened since the last.
func (l *learner) learn(c Call, storyLength int) {
	op, key := c.Op.kind(), callKey{c.Op, string(c.Pod), c.Container, c.ID}
	nth := l.counts[op]
	l.counts[op]++
	polls := slices.Contains([]Op{OpList, OpPods, OpExec, OpObserve, OpMeasure}, op)
	if last, ok := l.seen[key]; ok && polls && (last == storyLength || op.part() == partMachine) {
		return
	}
	l.seen[key] = storyLength
	for _, code := range []int{nth << 1, nth<<1 | 1} {
		const noWait = 1
		target := byte(slices.Index(faultyOps, op))
		l.crashes = append(l.crashes, step{kind: byte(stepCrashAt), wait: noWait, target: target, a: byte(code), b: byte(code >> 8)})
	}
}

// crashOf is the inverse of learn.
func crashOf(s step) *fault {
	code := int(s.a) | int(s.b)<<8
	return &fault{op: choose(faultyOps, s.target), skip: code >> 1, mishap: []mishap{crashBefore, crashAfter}[code&1], length: downtimes[0]}
}
