package podruntest

import "slices"

// cleanRuns have no fault. The first is a job without sandboxes. The second takes a service
// through its life with them, and has a job beside it.
func cleanRuns() []script {
	create := func(name byte, f features) step {
		return step{kind: byte(stepCreate), target: name, a: byte(f), b: byte(f >> 8)}
	}
	return []script{
		{steps: []step{create(0, isJob), {kind: byte(stepDelete)}}},
		{flags: flagSandboxes, steps: []step{
			create(0, hasInit|hasSidecar|hasReadiness|hasPreStop|hasPostStart),
			create(1, isJob),
			{kind: byte(stepExit), a: 1},
			{kind: byte(stepChange), a: 2},
			create(0, 0),
		}},
	}
}

// learner notes the calls of a run, as the scenarios that crash the agent at each or make it fail.
// Each ends with the step that its fault is in, since a later one could hide the harm.
type learner struct {
	counts    map[Op]int
	seen      map[callKey]int // how long the story was at the last such call
	taken     script          // the steps so far
	scenarios []Scenario
}

// mishapsAt are what can happen to the very call that a step names.
var mishapsAt = []mishap{crashBefore, crashAfter, fails, hangs}

func (l *learner) learn(c Call, storyLength int) {
	op, tried := c.Op.kind(), mishapsAt
	nth := l.counts[op]
	l.counts[op]++
	last, repeated := l.seen[c.key()]
	l.seen[c.key()] = storyLength
	if repeated && slices.Contains([]Op{OpList, OpInspect, OpPods, OpExec, OpObserve, OpMeasure}, op) {
		if op.part() == partMachine || last == storyLength && op != OpInspect {
			return // it is a poll, and nothing has happened since the last
		}
		tried = tried[:1] // a read changes nothing, so a crash after it is one before it
	}
	for which := range tried {
		const noWait = 1
		code, target := nth*len(mishapsAt)+which, byte(slices.Index(faultyOps, op))
		fault := step{kind: byte(stepFaultAt), wait: noWait, target: target, a: byte(code), b: byte(code >> 8)}
		l.scenarios = append(l.scenarios, script{flags: l.taken.flags, steps: append([]step{fault}, l.taken.steps...)}.encode())
	}
}

// faultAt decodes a step of learn's.
func faultAt(s step) *fault {
	code := int(s.a) | int(s.b)<<8
	return &fault{op: choose(faultyOps, s.target), skip: code / len(mishapsAt), mishap: mishapsAt[code%len(mishapsAt)], length: downtimes[0]}
}
