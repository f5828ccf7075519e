package drain

import (
	"math"
	"time"
)

// An instant is the time since the Drainer was made.
type instant = time.Duration

const never instant = math.MaxInt64

// after is the end of a timeout, where zero means none.
func after(start instant, timeout time.Duration) instant {
	if end := start + timeout; end > start {
		return end
	}
	return never
}

// machine decides the state, and when a drain is complete. It has no lock, clock
// or goroutine, and knows no protocol.
//
//	To             From                     When
//	draining       serving, restarting      Drain or preStop is called
//	restarting     draining                 the last preStop ends, and Drain was not called
//	serving        draining, restarting     Reset is called, or the application is back
//	shutting-down  any other, and for good  Shutdown is called
type machine struct {
	cfg Config

	// What the Drainer has seen.
	now         instant
	lastArrival instant // or the start of the drain, if that is later
	inFlight    int
	longLived   int

	state         State
	timeoutStart  instant // what DrainTimeout counts from
	shutdownStart instant
	completed     bool // the next call gets a new timeoutStart
	needsReset    bool // Drain was called, so only Reset ends the drain
	waiting       map[Call]*round
	restart       *restart // set in StateRestarting
}

// round is the blocked calls of one kind, which share a result.
type round struct {
	callers int
	done    chan struct{} // closed once err is set
	err     error
}

// restart is the wait for the application to come back.
type restart struct {
	resumeAt  instant // from here on, a check that passes is of the new application
	nextCheck instant
	sawDown   bool   // a check has failed
	lastError string // of the last check that failed
}

// join starts a drain if there is none, and adds a caller to it.
func (m *machine) join(call Call) *round {
	if m.state == StateServing || m.completed {
		m.timeoutStart, m.completed = m.now, false
	}
	switch {
	case m.state == StateShuttingDown:
	case call == CallShutdown:
		m.state, m.shutdownStart = StateShuttingDown, m.now
	default:
		m.state = StateDraining
	}
	m.restart = nil
	m.needsReset = m.needsReset || call == CallDrain
	if m.waiting[call] == nil {
		m.waiting[call] = &round{done: make(chan struct{})}
	}
	m.waiting[call].callers++
	return m.waiting[call]
}

// giveUp takes a caller out of r, and returns its result: r's if that is due.
func (m *machine) giveUp(call Call, r *round, cause error) error {
	m.releaseDue()
	if m.waiting[call] != r {
		return r.err
	}
	r.callers--
	if r.callers == 0 {
		delete(m.waiting, call)
	}
	return m.incomplete(call, cause)
}

// reset serves again, unless it is shutting down.
func (m *machine) reset() (ok bool) {
	if m.state == StateShuttingDown {
		return false
	}
	for call := range m.waiting {
		m.release(call, ErrReset)
	}
	m.state, m.restart, m.needsReset = StateServing, nil, false
	return true
}

// checked takes the result of a health check for r.
func (m *machine) checked(r *restart, began instant, up bool, problem string) {
	r.nextCheck = after(m.now, m.cfg.HealthCheckPeriod)
	switch {
	case m.restart != r: // the answer is about a restart that is over
	case !up:
		r.sawDown, r.lastError = true, problem
	case r.sawDown || began >= r.resumeAt:
		m.reset()
	}
}

// advance does all that is due.
func (m *machine) advance() {
	m.releaseDue()
	if m.state == StateDraining && !m.needsReset && len(m.waiting) == 0 {
		m.state = StateRestarting
		m.restart = &restart{resumeAt: after(m.now, m.cfg.ResumeAfter), nextCheck: m.now}
	}
	if m.restart != nil && m.cfg.HealthCheck == nil && m.now >= m.restart.resumeAt {
		m.reset()
	}
}

// releaseDue answers the callers whose wait is over. A timeout ends a wait only
// when each kind of work that is left has used up its time.
func (m *machine) releaseDue() {
	idle := m.inFlight == 0 && m.quietLeft() == 0
	for _, call := range []Call{CallDrain, CallPreStop, CallShutdown} {
		longLived, longLivedEnd := m.longLivedFor(call)
		switch {
		case m.waiting[call] == nil:
		case idle && longLived == 0:
			m.completed = true
			m.release(call, nil)
		case (idle || m.now >= m.timeoutEnd()) && (longLived == 0 || m.now >= longLivedEnd):
			m.release(call, m.incomplete(call, ErrTimeout))
		}
	}
	// Otherwise a Shutdown long after the callers left would find DrainTimeout used up.
	m.completed = m.completed || idle && len(m.waiting) == 0
}

func (m *machine) release(call Call, err error) {
	m.waiting[call].err = err
	close(m.waiting[call].done)
	delete(m.waiting, call)
}

// next is when time alone could change something.
func (m *machine) next() instant {
	next := never
	consider := func(at instant) {
		if at > m.now {
			next = min(next, at)
		}
	}
	if m.awaitsCompletion() {
		consider(after(m.lastArrival, m.cfg.QuietPeriod))
	}
	for call := range m.waiting {
		_, longLivedEnd := m.longLivedFor(call)
		consider(longLivedEnd)
		consider(m.timeoutEnd())
	}
	if m.restart != nil {
		consider(m.restart.resumeAt)
		consider(m.restart.nextCheck)
	}
	return next
}

func (m *machine) awaitsCompletion() bool {
	return len(m.waiting) > 0 || m.state != StateServing && !m.completed
}

func (m *machine) timeoutEnd() instant { return after(m.timeoutStart, m.cfg.DrainTimeout) }

func (m *machine) quietLeft() time.Duration {
	if end := after(m.lastArrival, m.cfg.QuietPeriod); m.state != StateServing && end > m.now {
		return end - m.now
	}
	return 0
}

// longLivedFor returns the long-lived work that one kind of call waits for, and until when.
func (m *machine) longLivedFor(call Call) (count int, end instant) {
	switch {
	case call == CallShutdown:
		return m.longLived, after(m.shutdownStart, m.cfg.LongLivedTimeout)
	case m.cfg.WaitForLongLived:
		return m.longLived, after(m.timeoutStart, m.cfg.LongLivedTimeout)
	}
	return 0, never
}

func (m *machine) incomplete(call Call, cause error) error {
	longLived, _ := m.longLivedFor(call)
	return &IncompleteError{InFlight: m.inFlight, LongLived: longLived, QuietLeft: m.quietLeft(), Err: cause}
}

func (m *machine) snapshot() Snapshot {
	s := Snapshot{State: m.state, InFlight: m.inFlight, LongLived: m.longLived, QuietLeft: m.quietLeft()}
	for call, r := range m.waiting {
		s.Waiters += r.callers
		if call == CallPreStop {
			s.PreStops = r.callers
		}
	}
	if m.restart != nil {
		s.CheckError = m.restart.lastError
	}
	return s
}
