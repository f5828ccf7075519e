package reconcile

import (
	"time"

	"github.com/podrig/podrig/internal/heap"
	"github.com/podrig/podrig/internal/list"
	"github.com/podrig/podrig/internal/table"
	"github.com/podrig/podrig/opexec/attach"
)

// id names an attachment.
type id struct{ volume, node string }

// attachment is the record of one volume on one node. It exists while the
// attachment is wanted or held, or has a call in progress.
type attachment[D any] struct {
	id
	parent *volume[D]

	// What the users say.
	users   int
	mode    attach.Mode // that they want
	data    D
	arrival int64 // of the want, among all wants

	// What the attacher says.
	hold      attach.Attachment // its State is empty if there is none
	inherited bool              // the hold was restored or found, and not made here

	// What the reconciler makes of it.
	phase    Phase
	admitted bool      // it is wanted, and its turn at the volume has come
	call     *call     // in progress, or nil
	since    time.Time // when it last began to differ from what is wanted
	failures int       // in a row, in this phase
	err      error     // the latest of them

	waiters      chan struct{} // made by Wait, and closed once it is attached or unwanted
	inLine       heap.Item[*attachment[D]]
	inBlocked    list.Element[*attachment[D]]
	occupant     membership[D]
	wantedHolder membership[D]
}

func (a *attachment[D]) wanted() bool { return a.users > 0 }
func (a *attachment[D]) held() bool   { return a.hold.State != "" }

// mayBeHeld is also true if a call could lead to a hold at any moment.
func (a *attachment[D]) mayBeHeld() bool { return a.held() || a.call != nil }

// done reports whether a is attached as wanted. A detach that was dropped may
// still have reached the driver, so it has to return first.
func (a *attachment[D]) done() bool {
	detaching := a.call != nil && a.call.phase == PhaseDetaching
	return a.hold.State == attach.StateAttached && a.hold.Mode == a.mode && !detaching
}

// holdFits reports whether the wanted mode can be reached without a detach.
func (a *attachment[D]) holdFits() bool {
	return a.hold.Mode == "" || a.hold.Mode == a.mode || a.hold.Mode.Shared() && a.mode.Shared()
}

func (a *attachment[D]) wakeWaiters() {
	if a.waiters != nil {
		close(a.waiters)
		a.waiters = nil
	}
}

// exclusive is not the opposite of Shared: an unknown mode is neither.
func exclusive(mode attach.Mode) bool {
	return mode == attach.ReadWriteOnce || mode == attach.ReadWriteOncePod
}

// volume decides which nodes get one volume. It has no lock, clock or goroutine,
// and none of its methods looks at every attachment.
//
// It works like a fair read-write lock. A want waits in line until it conflicts
// with no occupant, and is then admitted until it is released. An admitted want
// can be blocked only by a holder that was restored or found.
type volume[D any] struct {
	nodes         table.Map[string, *attachment[D]]
	line          heap.Heap[*attachment[D]] // wanted and not admitted, by arrival
	blocked       list.List[*attachment[D]] // admitted, with an occupant in the way
	occupants     set[D]                    // admitted, or possibly held
	wantedHolders set[D]                    // admitted and held
}

// update moves a to where it belongs in the volume, and returns its phase.
// ifUnwanted is PhaseDetaching if a may be detached, and otherwise says why not.
// It is also the phase of a wanted holder that has to leave first: to change its
// mode, or to give way.
func (v *volume[D]) update(a *attachment[D], ifUnwanted Phase) Phase {
	defer v.index(a)
	mayDetach := ifUnwanted == PhaseDetaching
	if a.wanted() && !a.admitted {
		leaving := a.phase == PhaseDetaching && mayDetach
		if a.held() && a.holdFits() && !leaving {
			v.admit(a) // it has the volume already, so it overtakes nobody
		} else {
			v.enqueue(a)
		}
	}

	if a.admitted {
		switch {
		case a.done():
			a.inBlocked.Remove()
			return PhaseAttached
		case a.holdFits() && v.occupants.conflict(a) == nil:
			a.inBlocked.Remove()
			return PhaseAttaching
		case a.holdFits() && !v.mustGiveWay(a, mayDetach):
			if !a.inBlocked.Queued() {
				v.blocked.PushBack(&a.inBlocked, a)
			}
			return PhaseBlocked
		}
		v.withdraw(a)
		v.enqueue(a)
	}

	switch {
	case a.mayBeHeld():
		return ifUnwanted
	case a.wanted():
		return PhaseBlocked
	}
	return gone
}

// mustGiveWay reports whether a has to give up its turn. A holder that is wanted
// never leaves by itself, so two that conflict would block each other for ever.
func (v *volume[D]) mustGiveWay(a *attachment[D], mayDetach bool) bool {
	canLeave := mayDetach || !a.held()
	return canLeave && v.wantedHolders.conflict(a) != nil
}

// enqueue puts a in line by its arrival, so one that gives way stays ahead of later wants.
func (v *volume[D]) enqueue(a *attachment[D]) {
	a.inLine.Value = a
	v.line.Set(&a.inLine, a.arrival)
}

// first returns the first in line, or nil.
func (v *volume[D]) first() *attachment[D] {
	item, _ := v.line.Min()
	if item == nil {
		return nil
	}
	return item.Value
}

// next returns the first in line if its turn has come, or nil.
func (v *volume[D]) next() *attachment[D] {
	a := v.first()
	if a == nil || !a.holdFits() || v.occupants.conflict(a) != nil {
		return nil
	}
	return a
}

func (v *volume[D]) admit(a *attachment[D]) {
	v.line.Remove(&a.inLine)
	a.admitted = true
}

// withdraw takes away a's turn, or its place in line.
func (v *volume[D]) withdraw(a *attachment[D]) {
	v.line.Remove(&a.inLine)
	a.inBlocked.Remove()
	a.admitted = false
}

// inTheWay returns what a blocked attachment waits for.
func (v *volume[D]) inTheWay(a *attachment[D]) *attachment[D] {
	if other := v.occupants.conflict(a); other != nil {
		return other
	}
	if first := v.first(); first != a {
		return first
	}
	return nil
}

// index brings a's membership of the two sets up to date.
func (v *volume[D]) index(a *attachment[D]) {
	alone := exclusive(a.hold.Mode) || a.admitted && exclusive(a.mode) || a.call != nil && exclusive(a.call.mode)
	v.occupants.update(&a.occupant, a, a.admitted || a.mayBeHeld(), alone)
	v.wantedHolders.update(&a.wantedHolder, a, a.admitted && a.held(), alone)
}

// set is some of a volume's attachments, kept so that a conflict is found without a search.
type set[D any] struct {
	all, exclusive list.List[*attachment[D]]
}

type membership[D any] struct {
	all, exclusive list.Element[*attachment[D]]
}

func (s *set[D]) update(m *membership[D], a *attachment[D], member, exclusive bool) {
	m.all.Remove()
	m.exclusive.Remove()
	if member {
		s.all.PushBack(&m.all, a)
	}
	if member && exclusive {
		s.exclusive.PushBack(&m.exclusive, a)
	}
}

// conflict returns another member that keeps a from being attached in its mode, or nil.
func (s *set[D]) conflict(a *attachment[D]) *attachment[D] {
	rivals := &s.exclusive
	if exclusive(a.mode) {
		rivals = &s.all
	}
	for other := range rivals.All() {
		if other != a {
			return other
		}
	}
	return nil
}
