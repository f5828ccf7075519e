package reconcile

import (
	"cmp"
	"slices"

	"github.com/podrig/podrig/opexec/attach"
)

func (r *Reconciler[D]) findLocked(i id) *attachment[D] {
	v, ok := r.volumes.Get(i.volume)
	if !ok {
		return nil
	}
	a, _ := v.nodes.Get(i.node)
	return a
}

// recordLocked returns i's record, and makes one if need be. Reconcile it
// afterwards, which removes it again if it is not needed.
func (r *Reconciler[D]) recordLocked(i id) *attachment[D] {
	v, ok := r.volumes.Get(i.volume)
	if !ok {
		v = new(volume[D])
		r.volumes.Set(i.volume, v)
	}
	a, ok := v.nodes.Get(i.node)
	if !ok {
		a = &attachment[D]{id: i, parent: v, since: r.cfg.Clock.Now()}
		v.nodes.Set(i.node, a)
	}
	return a
}

// discoverLocked returns the records of the attacher's holders of one volume or,
// if that is empty, of all. Reconcile them afterwards.
func (r *Reconciler[D]) discoverLocked(volume string) (holders []*attachment[D]) {
	for _, hold := range r.attacher.Holders(volume) {
		holders = append(holders, r.recordLocked(id{hold.Volume, hold.Node}))
	}
	return holders
}

// reconcileAllLocked is for when the attacher's table may have changed anywhere.
func (r *Reconciler[D]) reconcileAllLocked() {
	r.discoverLocked("")
	var all []*attachment[D]
	for _, v := range r.volumes.All() {
		for _, a := range v.nodes.All() {
			all = append(all, a)
		}
	}
	// Newest first, because of two holders that conflict, the first to be looked at gives way.
	// Those that were never wanted go by name, so that a seeded test replays.
	slices.SortFunc(all, func(a, b *attachment[D]) int {
		return cmp.Or(cmp.Compare(b.arrival, a.arrival), cmp.Compare(a.volume, b.volume), cmp.Compare(a.node, b.node))
	})
	r.reconcileLocked(all...)
}

// reconcileLocked acts on a change to some attachments, and then lets those go on
// that were waiting for them. It reads every hold before it decides anything.
func (r *Reconciler[D]) reconcileLocked(changed ...*attachment[D]) {
	for _, a := range changed {
		r.readHoldLocked(a)
	}
	for _, a := range changed {
		r.planLocked(a)
	}
	for _, a := range changed {
		r.advanceLocked(a.parent)
		if a.phase == gone {
			a.parent.nodes.Delete(a.node)
		}
		if a.parent.nodes.Len() == 0 {
			r.volumes.Delete(a.volume)
		}
	}
}

func (r *Reconciler[D]) readHoldLocked(a *attachment[D]) {
	wasHeld := a.held()
	a.hold, _ = r.attacher.Get(a.volume, a.node)
	switch {
	case !a.held():
		a.inherited = false
	case !wasHeld && a.call == nil, a.hold.State == attach.StateForeign:
		a.inherited = true
	}
	a.parent.index(a)
}

// advanceLocked lets a volume's waiters go on, for as long as the first of them can.
func (r *Reconciler[D]) advanceLocked(v *volume[D]) {
	for front := v.blocked.Front(); front != nil; front = v.blocked.Front() {
		r.planLocked(front.Value)
		if v.blocked.Front() == front {
			break
		}
	}
	for a := v.next(); a != nil; a = v.next() {
		v.admit(a)
		r.planLocked(a)
	}
}

// planLocked sets a's phase, and starts or drops a call to match.
func (r *Reconciler[D]) planLocked(a *attachment[D]) {
	r.setPhaseLocked(a, a.parent.update(a, r.phaseIfUnwantedLocked(a)))
	running := r.ctx != nil && r.ctx.Err() == nil
	switch {
	case a.call != nil:
		if a.call.phase != a.phase || a.phase == PhaseAttaching && a.call.mode != a.mode {
			a.call.drop()
		}
	case running && (a.phase == PhaseAttaching || a.phase == PhaseDetaching):
		r.startCallLocked(a)
	}
}

// phaseIfUnwantedLocked is PhaseDetaching, or what keeps a from being detached.
func (r *Reconciler[D]) phaseIfUnwantedLocked(a *attachment[D]) Phase {
	n, _ := r.nodes.Get(a.node)
	switch {
	case n.inUse[a.volume] && !n.outOfService:
		return PhaseInUse
	case a.inherited && !r.synced, a.hold.State == attach.StateForeign && r.cfg.KeepForeign:
		return PhaseKept
	}
	return PhaseDetaching
}

func (r *Reconciler[D]) setPhaseLocked(a *attachment[D], phase Phase) {
	if phase == a.phase {
		return
	}
	if a.phase == PhaseAttached {
		a.since = r.cfg.Clock.Now()
	}
	r.counts[a.phase]--
	r.counts[phase]++
	a.phase = phase
	a.failures = 0
	a.err = nil
	if phase == PhaseAttached {
		a.wakeWaiters()
	}
	r.changedLocked(a)
}
