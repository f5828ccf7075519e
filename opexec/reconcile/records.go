package reconcile

import (
	"time"

	"github.com/podrig/podrig/opexec/attach"
)

// id names an attachment.
type id struct{ volume, node string }

// user is one caller of Want.
type user[D any] struct {
	name    string
	wants   []*attachment[D]
	arrival int64 // when it last asked for something new
}

// volume has the records of one volume.
type volume[D any] struct {
	nodes map[string]*attachment[D]
	// exclusive is set while some attachment is exclusive. Only then does a change
	// to one attachment concern the others.
	exclusive   bool
	wantedAlone bool // some want is exclusive
}

// attachment is the record of one volume on one node. It exists while the
// attachment is wanted or held, or has a call in progress.
type attachment[D any] struct {
	id
	parent *volume[D]

	// What the caller says.
	users    map[*user[D]]bool
	lastUser string      // that wanted it; empty if none ever did
	mode     attach.Mode // that they want
	data     D
	arrival  int64 // of the want, among all wants
	inUse    bool  // by a node that is in service

	// What the attacher says.
	actual    attach.Attachment // its State is empty if there is none
	inherited bool              // it was restored or listed, and not made here

	// What the planner makes of it.
	granted bool           // it is wanted, and its turn at the volume has come
	blocker *attachment[D] // another node's attachment that is in its way

	// What the reconciler does about it.
	phase    Phase
	call     *call[D]      // in progress, or nil
	since    time.Time     // when it last began to differ from what is wanted
	failures int           // in a row, in this phase
	err      error         // the latest of them
	errText  string        // err's, taken with no lock held
	waiters  chan struct{} // made by Wait, and closed once it is attached or unwanted
}

// call is one call of the attacher, which includes waiting for a backoff and for the limits.
type call[D any] struct {
	*attach.Call[D]
	phase   Phase       // PhaseAttaching or PhaseDetaching
	mode    attach.Mode // of an attach
	dropped bool
}

// drop cancels the call, unless it has reached the driver. Either way, its
// attachment is reconciled again when it has returned.
func (c *call[D]) drop() { c.dropped = c.Drop() }

func (a *attachment[D]) wanted() bool { return len(a.users) > 0 }
func (a *attachment[D]) held() bool   { return a.actual.State != "" }

// mayBeHeld is also true if a call could attach it at any moment.
func (a *attachment[D]) mayBeHeld() bool { return a.held() || a.call != nil }

// done reports whether a is attached as wanted. A detach that was dropped may
// still have reached the driver, so it has to return first.
func (a *attachment[D]) done() bool {
	detaching := a.call != nil && a.call.phase == PhaseDetaching
	return a.actual.State == attach.StateAttached && a.actual.Mode == a.mode && !detaching
}

// modeFits reports whether the wanted mode can be reached without a detach.
func (a *attachment[D]) modeFits() bool {
	return a.actual.Mode == "" || a.actual.Mode == a.mode || a.actual.Mode.Shared() && a.mode.Shared()
}

func (a *attachment[D]) wantedAlone() bool { return a.wanted() && exclusive(a.mode) }

// heldAlone reports whether a may be held in an exclusive mode.
func (a *attachment[D]) heldAlone() bool {
	return exclusive(a.actual.Mode) || a.call != nil && exclusive(a.call.mode)
}

func (a *attachment[D]) wakeWaiters() {
	if a.waiters != nil {
		close(a.waiters)
		a.waiters = nil
	}
}

// exclusive is not the opposite of Shared: an unknown mode is neither.
func exclusive(mode attach.Mode) bool { return mode != "" && !mode.Shared() }
