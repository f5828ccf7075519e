package startupmonitor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	maxMilestones = 1024
	maxName       = 256
	maxMessage    = 4096
	// forever is far enough off, and leaves room for sums that do not overflow.
	forever = time.Duration(1 << 60)
)

// attempt is the policy: answers and times in, a verdict out. It has no clock.
type attempt struct {
	Record
	cfg      *Config
	revision int

	// The stability window. It is not saved, as nobody watched during a restart.
	ready      bool
	readySince time.Duration
	instance   string
}

// begin counts a new attempt, or refuses it.
func (a *attempt) begin(install string) {
	if a.Verdict == OutcomePromoted {
		a.Attempts = 0
	}
	a.Record = Record{Attempts: a.Attempts, Failed: a.Failed, Refused: a.Refused, Install: install}
	if a.Refused || a.cfg.usedUp(a.Attempts) {
		a.Verdict, a.Failed, a.Refused = OutcomeRefused, true, true
		a.Reason, a.Message = ReasonTooManyAttempts, fmt.Sprintf("revision %d has used up its attempts (%d)", a.revision, a.Attempts)
		return
	}
	a.Attempts++
}

func (a *attempt) deadline() time.Duration {
	timeout := min(a.cfg.Timeout, forever)
	if retries := time.Duration(a.Attempts - 1); retries > 0 {
		timeout = min(timeout+min(a.cfg.RetryIncrement, forever/retries)*retries, forever)
	}
	deadline := timeout
	if n := len(a.Timeline); n > 0 && !a.cfg.NoExtension {
		deadline = max(timeout, a.Timeline[n-1].At+min(cmp.Or(a.cfg.Extension, timeout), forever))
	}
	return min(deadline, cmp.Or(a.cfg.MaxTimeout, 3*timeout))
}

// due is the time at which a check could next bring a verdict by time alone.
func (a *attempt) due() time.Duration {
	if a.ready {
		return a.readySince + min(a.cfg.StabilityWindow, forever)
	}
	return a.deadline()
}

// observe takes in an answer that arrived at now.
func (a *attempt) observe(s Status, now time.Duration) {
	if s.Revision != a.revision {
		s = wrongRevision(s, a.revision)
	}
	a.Spent = now
	a.addProgress(s.Progress)
	a.Reason, a.Message = clip(s.Reason, maxName), clip(s.Message, maxMessage)
	overdue := now >= a.deadline()
	restarted := a.ready && s.Instance != a.instance

	switch {
	case s.Hopeless:
		a.fail(cmp.Or(a.Reason, ReasonHopeless), a.Message)
	case !s.Ready:
		a.ready, a.Reason = false, cmp.Or(a.Reason, ReasonNotReady)
		if overdue {
			a.fail(a.Reason, a.Message)
		}
	case restarted && overdue:
		a.fail(ReasonNotReady, "the revision restarted within its last stability window")
	default:
		if !a.ready || restarted {
			a.ready, a.readySince, a.instance = true, now, s.Instance
		}
		if now >= a.due() {
			a.Verdict, a.Failed = OutcomePromoted, false
		}
	}
}

func (a *attempt) addProgress(names []string) {
	if len(names) == 0 {
		return
	}
	seen := make(map[string]bool, len(a.Timeline))
	for _, m := range a.Timeline {
		seen[m.Name] = true
	}
	for _, name := range names {
		if name = clip(name, maxName); name != "" && !seen[name] && len(a.Timeline) < maxMilestones {
			seen[name] = true
			a.Timeline = append(a.Timeline, Milestone{Name: name, At: a.Spent})
		}
	}
}

func (a *attempt) fail(reason, message string) {
	a.ready = false
	a.Verdict, a.Reason, a.Message = OutcomeFellBack, reason, message
	a.Failed, a.Refused = true, a.Refused || a.cfg.usedUp(a.Attempts)
}

func (a *attempt) snapshot() Snapshot {
	return Snapshot{
		Running: true, Revision: a.revision, Attempt: a.Attempts, Spent: a.Spent, Deadline: a.deadline(),
		Ready: a.ready, Reason: a.Reason, Message: a.Message, Timeline: slices.Clone(a.Timeline),
	}
}

// clip makes text short and valid, so that it comes back from a store unchanged.
func clip(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}
