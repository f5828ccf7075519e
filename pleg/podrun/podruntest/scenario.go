package podruntest

import (
	"math/rand/v2"
	"time"
)

// Scenario is all that happens to an agent in one run: what the control plane asks for, what
// the containers do, and the faults. Any bytes are a scenario, so a fuzzer can make them up.
type Scenario []byte

// A scenario has a byte of flags, a byte that seeds the latencies, and five bytes for each step.
const (
	headerSize = 2
	stepSize   = 5
	maxSteps   = 64
)

const (
	flagSandboxes = 1 << iota
	flagNoHints
)

// script is a decoded Scenario. In each of its bytes zero is the plainest choice, which shrinking relies on.
type script struct {
	flags, timing byte
	steps         []step
}

// step is one thing that happens, and the wait after it. Its kind gives target, a and b their meaning.
type step struct{ kind, wait, target, a, b byte }

type stepKind byte

const (
	stepCreate stepKind = iota
	stepDelete
	stepChange
	stepExit
	stepFailProbe
	stepForget
	stepKillSandbox
	stepReboot
	stepStray
	stepPressure
	stepOutage
	stepFault
	stepCrash
	stepRestart
	stepFaultAt
	stepEvent
)

// stepKinds has each kind at its own index, and the common ones again after them.
var stepKinds = []stepKind{
	stepCreate, stepDelete, stepChange, stepExit, stepFailProbe, stepForget, stepKillSandbox, stepReboot,
	stepStray, stepPressure, stepOutage, stepFault, stepCrash, stepRestart, stepFaultAt, stepEvent,
	stepCreate, stepCreate, stepCreate, stepCreate, stepDelete, stepDelete, stepExit, stepForget,
	stepFault, stepFault, stepFault, stepFault, stepFault, stepCrash, stepOutage, stepOutage,
}

var (
	waits     = []time.Duration{15 * time.Second, 0, 7 * time.Millisecond, 40 * time.Millisecond, 300 * time.Millisecond, time.Second, 3 * time.Second, 8 * time.Second}
	lengths   = []time.Duration{20 * time.Second, time.Second, 5 * time.Second, 50 * time.Second} // of what lasts a while
	downtimes = []time.Duration{time.Second, 20 * time.Millisecond, 5 * time.Second, 30 * time.Second}
)

func choose[T any](from []T, by byte) T { return from[int(by)%len(from)] }

// Seed returns the scenario with that number.
func Seed(seed uint64) Scenario {
	dice := rand.New(rand.NewPCG(seed, 0))
	roll := func() byte { return byte(dice.Uint32()) }
	s := script{flags: roll() & (roll() | flagSandboxes), timing: roll()}
	// Leaving out some kinds of step makes room for long sequences of the others.
	leftOut := dice.Uint32() & dice.Uint32() &^ (1 << stepCreate)
	for count := 4 + dice.IntN(20); len(s.steps) < count; {
		next := step{kind: roll(), wait: roll(), target: roll(), a: roll(), b: roll()}
		if len(s.steps) == 0 {
			next.kind = byte(stepCreate)
		}
		kind := choose(stepKinds, next.kind)
		if kind == stepCreate { // most pods have few features
			first, second := roll(), roll()
			next.a, next.b = next.a&(first|second), next.b&roll()
		}
		if leftOut&(1<<kind) == 0 {
			s.steps = append(s.steps, next)
		}
	}
	return s.encode()
}

func (s Scenario) decode() (decoded script) {
	if len(s) < headerSize {
		return decoded
	}
	decoded.flags, decoded.timing = s[0], s[1]
	for rest := s[headerSize:]; len(rest) >= stepSize && len(decoded.steps) < maxSteps; rest = rest[stepSize:] {
		decoded.steps = append(decoded.steps, step{rest[0], rest[1], rest[2], rest[3], rest[4]})
	}
	return decoded
}

func (s script) encode() Scenario {
	encoded := Scenario{s.flags, s.timing}
	for _, step := range s.steps {
		encoded = append(encoded, step.kind, step.wait, step.target, step.a, step.b)
	}
	return encoded
}
