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
	// maxDuration caps each configured duration, so that their sums do not overflow.
	maxDuration = time.Duration(1 << 60)
)

// attempt is the policy: answers and times in, a verdict out. It has no clock.
type attempt struct {
	Record
	cfg      *Config
	revision int

	// The stability window is not saved, as nobody watched during a restart.
	ready      bool
	readySince time.Duration
	instance   string

	graceLeft time.Duration // the part of Config.BlindGrace that is unused
}

// begin counts a new attempt, or refuses it.
func (a *attempt) begin(install string) {
	if a.Verdict == OutcomePromoted {
		a.Attempts = 0
	}
	a.Record = Record{Attempts: a.Attempts, Failed: a.Failed, Refused: a.Refused, Install: install}
	if !a.Refused && a.Attempts < a.cfg.MaxAttempts {
		a.Attempts++
		return
	}
	a.Verdict = OutcomeRefused
	a.Failed = true
	a.Refused = true
	a.Reason = ReasonTooManyAttempts
	a.Message = fmt.Sprintf("revision %d has used up its attempts (%d)", a.revision, a.Attempts)
}

// start counts a start of the watch, or fails the attempt if too many were cut off.
func (a *attempt) start() {
	if a.Starts < a.cfg.MaxStarts {
		a.Starts++
		return
	}
	a.fail(ReasonTooManyStarts, fmt.Sprintf("the watch was cut off %d times, as when a program that watches itself keeps dying", a.Starts))
}

// pause takes back the start of a watch that was cancelled after it had run for a while.
// A shorter one, or one past the deadline, could be repeated for ever with no verdict.
func (a *attempt) pause(ran time.Duration) {
	if ran >= a.cfg.PollPeriod && a.Spent < a.deadline() {
		a.Starts--
	}
}

// grantGrace sets the time of failing checks that this Run may leave uncounted. The time
// used is not saved, so an attempt that resumes after a failed check gets none.
// Otherwise a monitor that keeps restarting would never fall back.
func (a *attempt) grantGrace() {
	if !a.checkFailed() {
		a.graceLeft = a.cfg.BlindGrace
	}
}

// checkFailed reports whether the last check failed, and so told nothing about the revision.
func (a *attempt) checkFailed() bool { return a.Reason == ReasonCheckFailed }

func (a *attempt) deadline() time.Duration {
	timeout := a.cfg.Timeout
	if retries := time.Duration(a.Attempts - 1); retries > 0 {
		increment := min(a.cfg.RetryIncrement, maxDuration/retries)
		timeout = min(timeout+increment*retries, maxDuration)
	}
	deadline := timeout
	if n := len(a.Timeline); n > 0 && !a.cfg.NoExtension {
		deadline = max(timeout, a.Timeline[n-1].At+cmp.Or(a.cfg.Extension, timeout))
	}
	return min(deadline, cmp.Or(a.cfg.MaxTimeout, 3*timeout))
}

// nextCheck is one poll period after the last check, or sooner if time alone
// could bring a verdict before that.
func (a *attempt) nextCheck() time.Duration {
	due := a.deadline()
	switch {
	case a.ready:
		due = a.readySince + a.cfg.StabilityWindow
	case a.checkFailed():
		due = max(due, a.Spent) + a.graceLeft
	}
	return min(a.Spent+a.cfg.PollPeriod, due)
}

// observe takes in an answer that arrived at now. If the check failed, Spent may
// advance to less than now.
func (a *attempt) observe(s Status, now time.Duration) {
	if s.Revision != a.revision {
		s = wrongRevision(s, a.revision)
	} else if s.Reason == ReasonCheckFailed {
		s.Reason = ReasonNotReady // one member of All failed, and another saw the revision
	}
	a.Reason = clip(s.Reason, maxName)
	a.Message = clip(s.Message, maxMessage)
	a.advance(now)
	a.addProgress(s.Progress)

	excused := a.checkFailed() && a.graceLeft > 0
	overdue := a.Spent >= a.deadline() && !excused
	restarted := a.ready && s.Instance != a.instance
	switch {
	case s.Hopeless:
		a.fail(cmp.Or(a.Reason, ReasonHopeless), a.Message)
	case !s.Ready && overdue:
		a.fail(cmp.Or(a.Reason, ReasonNotReady), a.Message)
	case !s.Ready:
		a.ready = false
		a.Reason = cmp.Or(a.Reason, ReasonNotReady)
	case restarted && overdue:
		a.fail(ReasonNotReady, "the revision restarted within its last stability window")
	default:
		a.observeReady(s.Instance)
	}
}

func (a *attempt) observeReady(instance string) {
	if !a.ready || instance != a.instance {
		a.ready = true
		a.readySince = a.Spent
		a.instance = instance
	}
	if a.Spent >= a.readySince+a.cfg.StabilityWindow {
		a.Verdict = OutcomePromoted
		a.Failed = false
	}
}

// advance adds the time up to now to Spent, less what the grace covers of a failed check.
func (a *attempt) advance(now time.Duration) {
	elapsed := max(now-a.Spent, 0)
	if a.checkFailed() {
		uncounted := min(elapsed, a.graceLeft)
		a.graceLeft -= uncounted
		elapsed -= uncounted
	}
	a.Spent += elapsed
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
		name = clip(name, maxName)
		if name != "" && !seen[name] && len(a.Timeline) < maxMilestones {
			seen[name] = true
			a.Timeline = append(a.Timeline, Milestone{Name: name, At: a.Spent})
		}
	}
}

func (a *attempt) fail(reason, message string) {
	a.ready = false
	a.Verdict = OutcomeFellBack
	a.Reason = reason
	a.Message = message
	a.Failed = true
	a.Refused = a.Refused || a.Attempts >= a.cfg.MaxAttempts
}

// failUnwatched fails an attempt that no monitor may have counted.
func (a *attempt) failUnwatched(reason, message string) {
	a.Attempts = max(a.Attempts, 1)
	a.fail(reason, message)
}

func (a *attempt) snapshot() Snapshot {
	return Snapshot{
		Running: true, Revision: a.revision, Attempt: a.Attempts, Spent: a.Spent, Deadline: a.deadline(),
		Ready: a.ready, Blind: a.checkFailed(), Reason: a.Reason, Message: a.Message, Timeline: slices.Clone(a.Timeline),
	}
}

// clip makes text short and valid, so that it comes back from a store unchanged.
func clip(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}
