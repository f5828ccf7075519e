package reconcile

import (
	"cmp"
	"slices"

	"github.com/podrig/podrig/opexec/attach"
)

// planner decides which wants get their volume. It has no lock, clock or
// goroutine. It is given whole every exclusive volume that a change concerns,
// and every user of those.
//
// No order of wants deadlocks. A user is granted all that it lacks together, so
// a waiting user has no volume, unless it was restored on one, shares one or has
// asked for more. Such a user does not wait in line, and if it closes a circle of
// waiting users, one of them gives its volume up.
type planner[D any] struct {
	synced, detachForeign bool

	attachments []*attachment[D]
	users       []*user[D]

	granted   rivals[D]
	occupants rivals[D] // granted, or possibly held
	line      rivals[D] // what waiting users lack
}

// plan sets each attachment's granted and blocker.
func (p *planner[D]) plan() {
	p.keepHolders()
	p.breakCircles()
	for _, a := range p.attachments {
		if a.granted || a.mayBeHeld() {
			p.occupants.add(a, a.heldAlone() || a.granted && a.wantedAlone())
		}
	}
	p.serveLine()
	for _, a := range p.attachments {
		if a.granted && !a.done() {
			a.blocker = p.occupants.conflict(a)
		}
	}
}

// keepHolders grants the wants that have their volume already, or had been granted
// it. Those conflict only if one was restored or listed, and then the best stays.
func (p *planner[D]) keepHolders() {
	rank := func(a *attachment[D]) int {
		return slices.Index([]bool{a.done(), a.held() && a.inUse, a.held(), true}, true)
	}
	slices.SortFunc(p.attachments, func(a, b *attachment[D]) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.arrival, b.arrival),
			cmp.Compare(a.volume, b.volume), cmp.Compare(a.node, b.node)) // so that a seeded test replays
	})
	for _, a := range p.attachments {
		leaving := a.phase == PhaseDetaching && p.mayDetach(a)
		keeps := a.wanted() && a.modeFits() && (a.granted || a.held() && !leaving)
		a.granted = keeps && (a.done() || p.granted.conflict(a) == nil)
		a.blocker = nil
		if a.granted {
			p.granted.add(a, a.wantedAlone())
		}
	}
}

// breakCircles takes a volume from users that could otherwise wait for ever,
// beginning with the worst claim.
func (p *planner[D]) breakCircles() {
	for _, a := range slices.Backward(p.attachments) {
		mayLeave := p.mayDetach(a) || !a.held()
		if a.granted && a.contested() && mayLeave && a.allUsersWait() && p.waitsFor(a, a, map[*attachment[D]]bool{}) {
			a.granted = false
		}
	}
}

// waitsFor reports whether a user of a waits for target, directly or through other users.
func (p *planner[D]) waitsFor(a, target *attachment[D], seen map[*attachment[D]]bool) bool {
	seen[a] = true
	for u := range a.users {
		for _, lacked := range u.lacks() {
			for _, other := range p.granted.against(lacked) {
				if other != lacked && other.granted && (other == target || !seen[other] && p.waitsFor(other, target, seen)) {
					return true
				}
			}
		}
	}
	return false
}

// serveLine grants each user all that it lacks, or nothing.
func (p *planner[D]) serveLine() {
	slices.SortFunc(p.users, func(a, b *user[D]) int { return cmp.Compare(a.arrival, b.arrival) })
	var others []*user[D]
	for _, u := range p.users {
		if slices.ContainsFunc(u.wants, func(a *attachment[D]) bool { return a.granted && a.contested() }) {
			p.serve(u, rivals[D]{}) // those in line may be waiting for it
		} else {
			others = append(others, u)
		}
	}
	for _, u := range others {
		p.serve(u, p.line)
	}
}

func (p *planner[D]) serve(u *user[D], ahead rivals[D]) {
	lacks, free := u.lacks(), true
	for _, a := range lacks {
		a.blocker = cmp.Or(p.occupants.conflict(a), ahead.conflict(a))
		free = free && a.blocker == nil && a.modeFits()
	}
	for _, a := range lacks {
		a.granted = free
		if free {
			p.occupants.add(a, a.wantedAlone())
		} else {
			p.line.add(a, a.wantedAlone())
		}
	}
}

// phase is what a has to do after plan.
func (p *planner[D]) phase(a *attachment[D]) Phase {
	switch {
	case a.granted && a.done():
		return PhaseAttached
	case a.granted && a.blocker == nil:
		return PhaseAttaching
	case a.granted, a.wanted() && !a.mayBeHeld():
		return PhaseBlocked
	case !a.mayBeHeld():
		return gone
	case p.mayDetach(a): // if it is wanted, it leaves to change its mode or to give way
		return PhaseDetaching
	case a.inUse:
		return PhaseInUse
	}
	return PhaseKept
}

func (p *planner[D]) mayDetach(a *attachment[D]) bool {
	ours := a.actual.State != attach.StateForeign || a.lastUser != "" || a.parent.wantedAlone
	return !a.inUse && (p.synced || !a.inherited) && (ours || p.detachForeign)
}

// contested reports whether another node could be waiting for a.
func (a *attachment[D]) contested() bool { return a.parent.exclusive && len(a.parent.nodes) > 1 }

func (a *attachment[D]) allUsersWait() bool {
	for u := range a.users {
		if len(u.lacks()) == 0 {
			return false
		}
	}
	return true
}

// lacks returns the wants that are not granted.
func (u *user[D]) lacks() (wants []*attachment[D]) {
	for _, a := range u.wants {
		if !a.granted {
			wants = append(wants, a)
		}
	}
	return wants
}

// rivals is a set of attachments by volume, in which a conflict is found without a search.
type rivals[D any] struct {
	all, exclusive map[*volume[D]][]*attachment[D]
}

func newRivals[D any]() rivals[D] {
	return rivals[D]{map[*volume[D]][]*attachment[D]{}, map[*volume[D]][]*attachment[D]{}}
}

func (r rivals[D]) add(a *attachment[D], exclusive bool) {
	r.all[a.parent] = append(r.all[a.parent], a)
	if exclusive {
		r.exclusive[a.parent] = append(r.exclusive[a.parent], a)
	}
}

// against returns the members that a's wanted mode conflicts with, and perhaps a itself.
func (r rivals[D]) against(a *attachment[D]) []*attachment[D] {
	if exclusive(a.mode) {
		return r.all[a.parent]
	}
	return r.exclusive[a.parent]
}

// conflict returns the first member that keeps a from being attached, or nil.
func (r rivals[D]) conflict(a *attachment[D]) *attachment[D] {
	for _, other := range r.against(a) {
		if other != a {
			return other
		}
	}
	return nil
}
