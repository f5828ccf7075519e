package startupmonitor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/podrig/podrig/internal/guard"
)

// Checker finds out how the watched install of a revision is doing. An error means
// that it could not see. A revision that it sees to be down is a Status.
type Checker interface {
	Check(ctx context.Context, watched Live) (Status, error)
}

// CheckerFunc is a function as a [Checker].
type CheckerFunc func(ctx context.Context, watched Live) (Status, error)

// Check calls f.
func (f CheckerFunc) Check(ctx context.Context, watched Live) (Status, error) {
	return f(ctx, watched)
}

// ReadinessChecker has the method set of library-go's interface of that name.
type ReadinessChecker interface {
	IsReady(ctx context.Context, revision int) (ready bool, reason string, message string, err error)
}

// FromReadinessChecker makes a [Checker] of one written for library-go. As there,
// it is up to IsReady to make sure that the revision it is given is the one that
// answers. It reports no progress, so the deadline stays at the timeout.
func FromReadinessChecker(checker ReadinessChecker) Checker {
	return CheckerFunc(func(ctx context.Context, watched Live) (Status, error) {
		ready, reason, message, err := checker.IsReady(ctx, watched.Revision)
		if err != nil {
			return Status{}, err
		}
		return Status{Revision: watched.Revision, Ready: ready, Reason: reason, Message: message}, nil
	})
}

// Status is a checker's answer.
type Status struct {
	// Revision is the one that was observed, or 0 if that is unknown. Unless it
	// is the watched one, the monitor heeds only Reason and Message. Take it from
	// what answered, which may still be the old revision.
	Revision int
	Ready    bool
	// Hopeless asks for a fallback at once. It wins over Ready.
	Hopeless bool
	// Instance is optional. A change, as after a restart between two checks,
	// begins the stability window again.
	Instance string
	// Reason is a short name in CamelCase, and Message is for people. They are cut
	// to 256 and 4,096 bytes, and are stored and published with a fallback.
	Reason, Message string
	// Progress names what has been achieved, such as "container etcd started".
	// Keep counts and times out of the names, or each would be new. An attempt
	// heeds the first 1,024 names, and the first 256 bytes of each.
	Progress []string
}

// All combines checkers, and runs them side by side. The revision is ready when all
// are ready, and their progress adds up. It is hopeless as soon as one says so, even
// while another hangs. A checker that fails is not ready, with [ReasonCheckFailed]
// in place of an error, so that the others' answers still count.
//
// At least one has to name the watched revision, and so vouches for those that
// name none. One that names another revision is not ready.
func All(checkers ...Checker) Checker {
	checkers = slices.Clone(checkers)
	calls := make([]guard.Serial[Status], len(checkers)) // a checker that hangs is not called again
	return CheckerFunc(func(ctx context.Context, watched Live) (Status, error) {
		if len(checkers) == 0 {
			return Status{}, errors.New("startupmonitor: All was given no checkers")
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var mu sync.Mutex // guards statuses
		statuses := make([]Status, len(checkers))
		var wg sync.WaitGroup
		for i, checker := range checkers {
			wg.Go(func() {
				status, err := calls[i].Call(ctx, func(ctx context.Context) (Status, error) { return checker.Check(ctx, watched) })
				if err != nil {
					status = failedCheck(fmt.Errorf("checker %d of %d: %w", i+1, len(checkers), err))
				}
				mu.Lock()
				defer mu.Unlock()
				statuses[i] = status
				if soFar := combine(statuses, watched.Revision); soFar.Hopeless && soFar.Revision == watched.Revision {
					cancel()
				}
			})
		}
		wg.Wait()
		return combine(statuses, watched.Revision), nil
	})
}

func combine(statuses []Status, revision int) Status {
	var all Status
	worst := Status{Ready: true}
	for _, s := range statuses {
		if s.Revision == revision {
			all.Revision = revision
		} else if s.Revision != 0 {
			s = wrongRevision(s, revision)
		}
		if severity(s) > severity(worst) {
			worst = s
		}
		all.Instance += s.Instance + "\n"
		all.Progress = append(all.Progress, s.Progress...)
	}
	all.Ready = severity(worst) == 0
	all.Hopeless = worst.Hopeless
	all.Reason = worst.Reason
	all.Message = worst.Message
	return all
}

// severity ranks answers by how much they say against the revision.
func severity(s Status) int {
	switch {
	case s.Hopeless:
		return 3
	case s.Ready:
		return 0
	case s.Reason == ReasonCheckFailed:
		return 1
	}
	return 2
}

func failedCheck(err error) Status {
	return Status{Reason: ReasonCheckFailed, Message: err.Error()}
}

// wrongRevision keeps what may be heeded of an answer that does not name want.
func wrongRevision(s Status, want int) Status {
	switch {
	case s.Revision != 0:
		return Status{Reason: ReasonWrongRevision, Message: fmt.Sprintf("revision %d answered, not %d", s.Revision, want)}
	case s.Ready:
		return Status{Reason: ReasonWrongRevision, Message: "the answer is ready, but names no revision"}
	}
	return Status{Reason: s.Reason, Message: s.Message}
}
