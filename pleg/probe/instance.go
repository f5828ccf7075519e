package probe

import "time"

// instance applies the package's rules to one running container. It has no lock,
// clock or goroutine.
type instance struct {
	startedAt   time.Time
	probes      map[Kind]Probe  // those that have a Check or an Exec
	streaks     map[Kind]streak // of those that have answered
	result      Result
	terminating bool
	exited      bool
}

// streak is a probe's latest answers, as far back as they were equal.
type streak struct {
	passed bool
	length int
}

func newInstance(c Container, startedAt time.Time) *instance {
	in := &instance{startedAt: startedAt, probes: map[Kind]Probe{}, streaks: map[Kind]streak{}, result: c.Previous}
	for kind, p := range map[Kind]Probe{Startup: c.Startup, Liveness: c.Liveness, Readiness: c.Readiness} {
		if p.Check != nil || p.Exec != nil {
			in.probes[kind] = p
		}
	}
	if !in.has(Startup) || c.Previous.Started || c.Previous.Ready {
		in.markStarted()
	}
	return in
}

func (in *instance) has(kind Kind) bool {
	_, ok := in.probes[kind]
	return ok
}

// wants reports whether the probe of that kind should be running.
func (in *instance) wants(kind Kind) bool {
	if !in.has(kind) || in.exited {
		return false
	}
	if kind == Readiness {
		return in.result.Started
	}
	if in.terminating || in.result.Failed != "" {
		return false
	}
	if kind == Startup {
		return !in.result.Started
	}
	return in.result.Started
}

// answer is what came of one check.
type answer struct {
	began   time.Time
	ran     bool
	passed  bool
	message string // the text of its error
}

func (in *instance) record(kind Kind, a answer) {
	if !a.ran {
		return
	}
	p := in.probes[kind]
	inFirstPeriod := a.began.Sub(in.startedAt) < p.Period
	if !a.passed && kind != Readiness && inFirstPeriod {
		return
	}

	s := in.streaks[kind]
	if s.passed != a.passed {
		s = streak{passed: a.passed}
	}
	s.length++
	in.streaks[kind] = s

	if a.passed && s.length >= p.SuccessThreshold {
		in.pass(kind)
	}
	if !a.passed && s.length >= p.FailureThreshold {
		in.fail(kind, a.message)
	}
}

func (in *instance) pass(kind Kind) {
	if kind == Startup {
		in.markStarted()
	}
	if kind == Readiness {
		in.result.Ready = true
		in.explainReadiness("")
	}
}

func (in *instance) fail(kind Kind, message string) {
	if kind == Readiness {
		in.result.Ready = false
		in.explainReadiness(message)
		return
	}
	in.result.Failed = kind
	in.result.Message = message
}

// explainReadiness leaves the message of a failed instance, which matters more.
func (in *instance) explainReadiness(message string) {
	if in.result.Failed == "" {
		in.result.Message = message
	}
}

func (in *instance) markStarted() {
	in.result.Started = true
	if !in.has(Readiness) {
		in.result.Ready = true
	}
}

func (in *instance) markExited() {
	in.exited = true
	in.result.Started = false
	in.result.Ready = false
}
