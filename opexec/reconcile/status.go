package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/podrig/podrig/opexec/attach"
)

var (
	// ErrNotWanted ends a Wait for an attachment that no user wants.
	ErrNotWanted = errors.New("reconcile: the attachment is not wanted")
	// ErrStopped ends a Wait that nothing can satisfy, because Run has ended.
	ErrStopped = errors.New("reconcile: stopped")
)

// Phase is what an attachment is waiting for.
type Phase string

const (
	// PhaseBlocked is wanted, and waits for another node.
	PhaseBlocked Phase = "blocked"
	// PhaseAttaching has an attach that is running, or waits for a backoff, a limit or Run.
	PhaseAttaching Phase = "attaching"
	// PhaseAttached is wanted and attached.
	PhaseAttached Phase = "attached"
	// PhaseInUse would be detached, but its node uses it.
	PhaseInUse Phase = "in-use"
	// PhaseKept would be detached, but was restored or found: MarkSynced has not
	// been called, or Config.KeepForeign is set.
	PhaseKept Phase = "kept"
	// PhaseDetaching is like PhaseAttaching, for a detach.
	PhaseDetaching Phase = "detaching"

	gone Phase = "" // the phase of an attachment that has no record
)

// Status describes one attachment.
type Status struct {
	Volume   string          `json:"volume"`
	Node     string          `json:"node"`
	Mode     attach.Mode     `json:"mode,omitempty"` // as wanted, or else as held
	Users    int             `json:"users"`          // how many want it
	Phase    Phase           `json:"phase"`
	Metadata attach.Metadata `json:"metadata,omitempty"` // set in PhaseAttached

	// Blocker is set in PhaseBlocked, to a node that holds the volume or is ahead in line.
	Blocker string `json:"blocker,omitempty"`
	// Failures counts the calls that have failed in this phase, and Err is the
	// latest failure. It wraps the driver's error.
	Failures int   `json:"failures,omitempty"`
	Err      error `json:"-"`
	// RetryAt is when the backoff ends. It is zero if there is none now.
	RetryAt time.Time `json:"retryAt,omitzero"`
	// Reason says all that in words, and what the blocker is waiting for in turn.
	// It is empty in PhaseAttached.
	Reason string `json:"reason,omitempty"`
}

// report is a Status and its blocker's, before they are put into words. That
// calls the methods of the driver's errors, and so is done with no lock held.
type report struct{ own, blocker Status }

func (r *Reconciler[D]) reportLocked(a *attachment[D]) report {
	rep := report{own: r.statusLocked(a)}
	if a.phase == PhaseBlocked {
		if other := a.parent.inTheWay(a); other != nil {
			rep.own.Blocker = other.node
			rep.blocker = r.statusLocked(other)
		}
	}
	return rep
}

func (r *Reconciler[D]) statusLocked(a *attachment[D]) Status {
	s := Status{
		Volume: a.volume, Node: a.node, Mode: a.hold.Mode, Users: a.users, Phase: a.phase,
		Failures: a.failures, Err: a.err, RetryAt: r.retryAtLocked(a),
	}
	if a.wanted() {
		s.Mode = a.mode
	}
	if a.phase == PhaseAttached {
		s.Metadata = maps.Clone(a.hold.Metadata)
	}
	return s
}

func (r *Reconciler[D]) retryAtLocked(a *attachment[D]) time.Time {
	attachAt, detachAt := r.attacher.BackoffUntil(a.volume, a.node)
	switch a.phase {
	case PhaseAttaching:
		return attachAt
	case PhaseDetaching:
		return detachAt
	default:
		return time.Time{}
	}
}

func (rep report) status() Status {
	s := rep.own
	switch {
	case s.Phase == PhaseAttached:
	case rep.blocker.Phase == PhaseBlocked:
		s.Reason = fmt.Sprintf("node %q is ahead of it in line", s.Blocker)
	case s.Blocker != "":
		s.Reason = fmt.Sprintf("it is held by node %q, where %s", s.Blocker, describe(rep.blocker))
	default:
		s.Reason = describe(s)
	}
	return s
}

var phaseTexts = map[Phase]string{
	PhaseBlocked:   "it waits for another node",
	PhaseAttaching: "it is being attached",
	PhaseAttached:  "it is attached and wanted",
	PhaseInUse:     "it is still in use",
	PhaseKept:      "it was restored or found, and is kept until MarkSynced or by KeepForeign",
	PhaseDetaching: "it is being detached",
}

func describe(s Status) string {
	text := phaseTexts[s.Phase]
	if !s.RetryAt.IsZero() {
		text += ", backing off until " + s.RetryAt.Format(time.RFC3339Nano)
	}
	if s.Err != nil {
		text += fmt.Sprintf(", after failure %d: %v", s.Failures, s.Err)
	}
	return text
}

// Get describes one attachment. It reports false if that is neither wanted nor
// held, and has no call in progress: any intent that you stored for it can go.
func (r *Reconciler[D]) Get(volume, node string) (Status, bool) {
	r.mu.Lock()
	a := r.findLocked(id{volume, node})
	if a == nil {
		hold, held := r.attacher.Get(volume, node) // it may have been restored, and not yet seen here
		r.mu.Unlock()
		if !held {
			return Status{}, false
		}
		return report{own: Status{Volume: volume, Node: node, Mode: hold.Mode, Phase: PhaseKept}}.status(), true
	}
	rep := r.reportLocked(a)
	r.mu.Unlock()
	return rep.status(), true
}

// Wait returns the driver's metadata once volume is attached to node. It waits
// through failures, and if ctx ends, the error says what was in the way. It ends
// early with [ErrNotWanted] or [ErrStopped].
func (r *Reconciler[D]) Wait(ctx context.Context, volume, node string) (attach.Metadata, error) {
	name := attach.Request[D]{Volume: volume, Node: node}
	for {
		r.mu.Lock()
		a := r.findLocked(id{volume, node})
		if a == nil || !a.wanted() {
			r.mu.Unlock()
			return nil, fmt.Errorf("%w: %v", ErrNotWanted, name)
		}
		rep := r.reportLocked(a)
		stopped := r.stoppedLocked()
		if a.waiters == nil {
			a.waiters = make(chan struct{})
		}
		woken := a.waiters
		r.mu.Unlock()

		switch {
		case rep.own.Phase == PhaseAttached:
			return rep.own.Metadata, nil
		case ctx.Err() != nil:
			return nil, fmt.Errorf("reconcile: %w while waiting for %v: %s", ctx.Err(), name, rep.status().Reason)
		case stopped:
			return nil, fmt.Errorf("%w while waiting for %v: %s", ErrStopped, name, rep.status().Reason)
		}
		select {
		case <-woken:
		case <-ctx.Done():
		case <-r.stopped:
		}
	}
}

// Counts returns how many attachments are in each phase, in constant time. It has
// an entry for every phase.
func (r *Reconciler[D]) Counts() map[Phase]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	counts := make(map[Phase]int, len(phaseTexts))
	for phase := range phaseTexts {
		counts[phase] = r.counts[phase]
	}
	return counts
}

// Snapshot is the state of a [Reconciler] at one moment.
type Snapshot struct {
	Synced       bool     `json:"synced"`
	Attachments  []Status `json:"attachments,omitempty"`  // by volume and node
	OutOfService []string `json:"outOfService,omitempty"` // nodes, sorted
	// Records counts what is held for users, volumes and nodes. It is zero once
	// nothing is wanted, held, in use or out of service.
	Records int `json:"records"`
}

// Snapshot reports what each attachment is waiting for.
func (r *Reconciler[D]) Snapshot() Snapshot {
	var reports []report
	r.mu.Lock()
	s := Snapshot{Synced: r.synced, Records: r.users.Len() + r.volumes.Len() + r.nodes.Len()}
	for _, v := range r.volumes.All() {
		for _, a := range v.nodes.All() {
			reports = append(reports, r.reportLocked(a))
		}
	}
	for name, n := range r.nodes.All() {
		if n.outOfService {
			s.OutOfService = append(s.OutOfService, name)
		}
	}
	r.mu.Unlock()

	for _, rep := range reports {
		s.Attachments = append(s.Attachments, rep.status())
	}
	slices.SortFunc(s.Attachments, func(a, b Status) int {
		return cmp.Or(cmp.Compare(a.Volume, b.Volume), cmp.Compare(a.Node, b.Node))
	})
	slices.Sort(s.OutOfService)
	return s
}
