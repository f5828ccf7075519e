package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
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
	// PhaseBlocked is wanted, and waits for another node, or for its user's other volumes.
	PhaseBlocked Phase = "blocked"
	// PhaseAttaching has an attach that is running, or waits for a backoff, a limit or Run.
	PhaseAttaching Phase = "attaching"
	// PhaseAttached is wanted and attached.
	PhaseAttached Phase = "attached"
	// PhaseInUse would be detached, but its node uses it.
	PhaseInUse Phase = "in-use"
	// PhaseKept would be detached, but MarkSynced has not been called, or it
	// belongs to somebody else.
	PhaseKept Phase = "kept"
	// PhaseDetaching is like PhaseAttaching, for a detach.
	PhaseDetaching Phase = "detaching"

	gone Phase = "" // the phase of an attachment that has no record
)

// Status describes one attachment.
type Status struct {
	Volume   string          `json:"volume"`
	Node     string          `json:"node"`
	Mode     attach.Mode     `json:"mode,omitempty"`  // as wanted, or else as held
	Users    []string        `json:"users,omitempty"` // that want it, sorted
	Phase    Phase           `json:"phase"`
	Since    time.Time       `json:"since,omitzero"`     // when it last began to differ from what is wanted
	Metadata attach.Metadata `json:"metadata,omitempty"` // set in PhaseAttached

	// Blocker is set in PhaseBlocked, to a node that holds the volume or is ahead in line.
	// BlockerUsers want the volume there. If none does any more, it has the last that did.
	Blocker      string   `json:"blocker,omitempty"`
	BlockerUsers []string `json:"blockerUsers,omitempty"`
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

func (r *Reconciler[D]) statusLocked(a *attachment[D]) Status {
	s := Status{
		Volume: a.volume, Node: a.node, Mode: a.actual.Mode, Phase: a.phase, Since: a.since,
		Failures: a.failures, Err: a.err, RetryAt: r.retryAtLocked(a),
	}
	if a.wanted() {
		s.Mode, s.Users = a.mode, a.userNames()
	}
	if a.phase == PhaseAttached {
		s.Metadata = maps.Clone(a.actual.Metadata)
	} else {
		s.Reason = r.reasonLocked(a)
	}
	if a.phase == PhaseBlocked && a.blocker != nil {
		s.Blocker, s.BlockerUsers = a.blocker.node, a.blocker.userNames()
	}
	return s
}

// userNames returns those that want a, or else the last that did.
func (a *attachment[D]) userNames() (names []string) {
	for u := range a.users {
		names = append(names, u.name)
	}
	if names == nil && a.lastUser != "" {
		return []string{a.lastUser}
	}
	slices.Sort(names)
	return names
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

var phaseTexts = map[Phase]string{
	PhaseBlocked:   "it waits for another node",
	PhaseAttaching: "it is being attached",
	PhaseAttached:  "it is attached and wanted",
	PhaseInUse:     "it is still in use",
	PhaseKept:      "it is kept until MarkSynced is called",
	PhaseDetaching: "it is being detached",
}

// reasonLocked says what a waits for, and what that waits for in turn.
func (r *Reconciler[D]) reasonLocked(a *attachment[D]) string {
	if a.phase != PhaseBlocked {
		return r.progressLocked(a)
	}
	if other := a.blocker; other != nil {
		// A pod that moves is not said to wait for itself.
		users := forUsers(slices.DeleteFunc(other.userNames(), func(name string) bool {
			return a.users[r.users[name]]
		}))
		if !other.granted && !other.mayBeHeld() {
			return fmt.Sprintf("node %q is ahead of it in line%s", other.node, users)
		}
		return fmt.Sprintf("it is held by node %q%s, where %s", other.node, users, r.progressLocked(other))
	}
	for _, name := range a.userNames() {
		for _, other := range r.users[name].lacks() {
			if other.blocker != nil || !other.modeFits() {
				return fmt.Sprintf("%q also needs volume %q: %s", name, other.volume, r.reasonLocked(other))
			}
		}
	}
	return r.progressLocked(a)
}

func forUsers(names []string) string {
	const most = 3
	if len(names) == 0 {
		return ""
	}
	text := " for " + strings.Trim(fmt.Sprintf("%q", names[:min(len(names), most)]), "[]")
	if len(names) > most {
		text += fmt.Sprintf(" and %d more", len(names)-most)
	}
	return text
}

// progressLocked describes a's own phase.
func (r *Reconciler[D]) progressLocked(a *attachment[D]) string {
	switch {
	case a.phase == PhaseAttaching && r.ctx == nil:
		return "it waits for Run to be called"
	case a.phase == PhaseAttaching && r.listErr != "":
		return "it waits for the driver's first listing: " + r.listErr
	case a.phase == PhaseAttaching && !r.listed:
		return "it waits for the driver's first listing"
	case a.phase == PhaseKept && r.synced:
		return "it was attached by somebody else"
	}
	text := phaseTexts[a.phase]
	if at := r.retryAtLocked(a); !at.IsZero() {
		text += ", backing off until " + at.Format(time.RFC3339Nano)
	}
	if a.err != nil {
		text += fmt.Sprintf(", after failure %d: %s", a.failures, a.errText)
	}
	return text
}

// Get describes one attachment. It reports false if that is neither wanted nor
// held, and has no call in progress: any intent that you stored for it can go.
func (r *Reconciler[D]) Get(volume, node string) (Status, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a := r.findLocked(id{volume, node})
	if a == nil {
		actual, held := r.attacher.Get(volume, node) // it may have been restored, and not yet seen here
		if !held {
			return Status{}, false
		}
		a = &attachment[D]{id: id{volume, node}, actual: actual, phase: PhaseKept}
	}
	return r.statusLocked(a), true
}

// Wait returns the driver's metadata once volume is attached to node. It waits
// through failures, and if ctx ends, the error ends with the Status's Reason. It
// ends early with [ErrNotWanted] or [ErrStopped].
func (r *Reconciler[D]) Wait(ctx context.Context, volume, node string) (attach.Metadata, error) {
	name := attach.Request[D]{Volume: volume, Node: node}
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		a := r.findLocked(id{volume, node})
		switch {
		case a == nil || !a.wanted():
			return nil, fmt.Errorf("%w: %v", ErrNotWanted, name)
		case a.phase == PhaseAttached:
			return maps.Clone(a.actual.Metadata), nil
		case ctx.Err() != nil:
			return nil, fmt.Errorf("reconcile: %w while waiting for %v: %s", ctx.Err(), name, r.reasonLocked(a))
		case r.stoppedLocked():
			return nil, fmt.Errorf("%w while waiting for %v: %s", ErrStopped, name, r.reasonLocked(a))
		case a.waiters == nil:
			a.waiters = make(chan struct{})
		}
		woken := a.waiters
		r.mu.Unlock()
		select {
		case <-woken:
		case <-ctx.Done():
		case <-r.stopped:
		}
		r.mu.Lock()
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
	r.mu.Lock()
	s := Snapshot{Synced: r.synced, Records: len(r.users) + len(r.volumes) + len(r.nodes)}
	for _, v := range r.volumes {
		for _, a := range v.nodes {
			s.Attachments = append(s.Attachments, r.statusLocked(a))
		}
	}
	for name, n := range r.nodes {
		if n.outOfService {
			s.OutOfService = append(s.OutOfService, name)
		}
	}
	r.mu.Unlock()

	slices.SortFunc(s.Attachments, func(a, b Status) int {
		return cmp.Or(cmp.Compare(a.Volume, b.Volume), cmp.Compare(a.Node, b.Node))
	})
	slices.Sort(s.OutOfService)
	return s
}
