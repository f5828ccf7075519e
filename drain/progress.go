package drain

import "time"

// progress is a drain at one instant. It decides, and does nothing.
type progress struct {
	now                 time.Time
	inFlight, longLived int
	quietAt             time.Time
	timeout             deadline // for quiet and ordinary work
	longLivedTimeout    deadline
}

// deadline is an instant that may never come, which its zero value stands for.
type deadline struct {
	at  time.Time
	set bool
}

// after is the deadline of a timeout, where zero means none.
func after(start time.Time, timeout time.Duration) deadline {
	return deadline{start.Add(timeout), timeout > 0}
}

func (d deadline) passed(now time.Time) bool { return d.set && !now.Before(d.at) }

func (d deadline) sooner(other deadline) deadline {
	if other.set && (!d.set || other.at.Before(d.at)) {
		return other
	}
	return d
}

func (p progress) quietLeft() time.Duration { return max(0, p.quietAt.Sub(p.now)) }

func (p progress) idle() bool { return p.inFlight == 0 && p.quietLeft() == 0 }

func (p progress) complete() bool { return p.idle() && p.longLived == 0 }

// timedOut reports whether work is left, and each kind that is left has used up its time.
func (p progress) timedOut() bool {
	awaitsOrdinary := !p.idle() && !p.timeout.passed(p.now)
	awaitsLongLived := p.longLived > 0 && !p.longLivedTimeout.passed(p.now)
	return !p.complete() && !awaitsOrdinary && !awaitsLongLived
}

// next is when time alone could end the wait.
func (p progress) next() (next deadline) {
	for _, d := range [...]deadline{{p.quietAt, true}, p.timeout, p.longLivedTimeout} {
		if !d.passed(p.now) {
			next = next.sooner(d)
		}
	}
	return next
}

func (p progress) incomplete(cause error) error {
	return &IncompleteError{InFlight: p.inFlight, LongLived: p.longLived, QuietLeft: p.quietLeft(), Err: cause}
}
