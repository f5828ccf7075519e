package drain

import "time"

// progress is a drain at one instant. It decides, and does nothing.
type progress struct {
	now                 time.Time
	inFlight, longLived int
	quietAt             time.Time
	limit               deadline // for quiet and ordinary work
	longLivedLimit      deadline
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

// verdict says whether a caller's wait is over, and with what result.
func (p progress) verdict() (over bool, err error) {
	switch {
	case p.idle() && p.longLived == 0:
		return true, nil
	case !p.idle() && !p.limit.passed(p.now), p.longLived > 0 && !p.longLivedLimit.passed(p.now):
		return false, nil
	}
	return true, p.incomplete(ErrTimeout)
}

// next is when time alone could change the verdict.
func (p progress) next() (next deadline) {
	for _, d := range [...]deadline{{p.quietAt, true}, p.limit, p.longLivedLimit} {
		if !d.passed(p.now) {
			next = next.sooner(d)
		}
	}
	return next
}

func (p progress) incomplete(cause error) error {
	return &IncompleteError{InFlight: p.inFlight, LongLived: p.longLived, QuietLeft: p.quietLeft(), Err: cause}
}
