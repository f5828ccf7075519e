package reconcile

import (
	"cmp"
	"errors"

	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/opexec/attach"
)

func (r *Reconciler[D]) findLocked(i id) *attachment[D] {
	if v, ok := r.volumes[i.volume]; ok {
		return v.nodes[i.node]
	}
	return nil
}

// recordLocked returns i's record, and makes one if need be. Reconcile it
// afterwards, which removes it again if it is not needed.
func (r *Reconciler[D]) recordLocked(i id) *attachment[D] {
	v, ok := r.volumes[i.volume]
	if !ok {
		v = &volume[D]{nodes: map[string]*attachment[D]{}}
		r.volumes[i.volume] = v
	}
	if v.nodes[i.node] == nil {
		v.nodes[i.node] = &attachment[D]{id: i, parent: v, users: map[*user[D]]bool{}, since: r.cfg.Clock.Now()}
	}
	return v.nodes[i.node]
}

// discoverLocked returns the records of the attacher's holders of one volume or,
// if that is empty, of all. Reconcile them afterwards.
func (r *Reconciler[D]) discoverLocked(volume string) (holders []*attachment[D]) {
	for _, actual := range r.attacher.Holders(volume) {
		holders = append(holders, r.recordLocked(id{actual.Volume, actual.Node}))
	}
	return holders
}

// reconcileAllLocked is for when the attacher's table may have changed anywhere.
func (r *Reconciler[D]) reconcileAllLocked() {
	r.discoverLocked("")
	var all []*attachment[D]
	for _, v := range r.volumes {
		for _, a := range v.nodes {
			all = append(all, a)
		}
	}
	r.reconcileLocked(nil, all...)
}

// reconcileLocked acts on a change to some attachments, and to a user if that is not nil.
func (r *Reconciler[D]) reconcileLocked(u *user[D], changed ...*attachment[D]) {
	p := r.gatherLocked(u, changed)
	p.plan()
	for _, a := range p.attachments {
		r.actLocked(a, p.phase(a))
	}
}

// gatherLocked returns a planner for all that a change concerns, with each record up to date.
func (r *Reconciler[D]) gatherLocked(u *user[D], queue []*attachment[D]) *planner[D] {
	p := &planner[D]{
		synced: r.synced, detachForeign: r.cfg.DetachForeign,
		granted: newRivals[D](), occupants: newRivals[D](), line: newRivals[D](),
	}
	seen, seenUsers, seenVolumes := map[*attachment[D]]bool{}, map[*user[D]]bool{}, map[*volume[D]]bool{}
	addUser := func(u *user[D]) {
		if u != nil && !seenUsers[u] {
			seenUsers[u] = true
			p.users = append(p.users, u)
			queue = append(queue, u.wants...)
		}
	}
	for addUser(u); len(queue) > 0; queue = queue[1:] {
		a, v := queue[0], queue[0].parent
		if seen[a] {
			continue
		}
		seen[a] = true
		p.attachments = append(p.attachments, a)
		r.refreshLocked(a)
		exclusive := a.wantedAlone() || a.heldAlone()
		if (exclusive || v.exclusive) && !seenVolumes[v] {
			seenVolumes[v] = true
			v.exclusive, v.wantedAlone = false, false
			for _, other := range v.nodes {
				queue = append(queue, other)
				for u := range other.users {
					addUser(u)
				}
			}
		}
		v.exclusive = v.exclusive || exclusive
		v.wantedAlone = v.wantedAlone || a.wantedAlone()
	}
	return p
}

// refreshLocked reads what the attacher and the caller say of a.
func (r *Reconciler[D]) refreshLocked(a *attachment[D]) {
	n := r.nodes[a.node]
	a.inUse = n.inUse[a.volume] && !n.outOfService
	wasHeld := a.held()
	a.actual, _ = r.attacher.Get(a.volume, a.node)
	switch {
	case !a.held():
		a.inherited = false
	case !wasHeld && a.call == nil, a.actual.State == attach.StateForeign:
		a.inherited = true
	}
}

// actLocked sets a's phase, and starts or drops a call to match.
func (r *Reconciler[D]) actLocked(a *attachment[D], phase Phase) {
	if phase != a.phase {
		if a.phase == PhaseAttached {
			a.since = r.cfg.Clock.Now()
		}
		r.counts[a.phase]--
		r.counts[phase]++
		a.phase, a.failures, a.err = phase, 0, nil
		r.changedLocked(a)
	}
	running := r.ctx != nil && r.ctx.Err() == nil
	switch {
	case a.call != nil && (a.call.phase != phase || phase == PhaseAttaching && a.call.mode != a.mode):
		a.call.drop()
	case a.call == nil && running && (phase == PhaseAttaching && r.listed || phase == PhaseDetaching):
		r.startCallLocked(a)
	}
	if phase == PhaseAttached {
		a.wakeWaiters()
	}
	if phase == gone {
		delete(a.parent.nodes, a.node)
		if len(a.parent.nodes) == 0 {
			delete(r.volumes, a.volume)
		}
	}
}

func (r *Reconciler[D]) startCallLocked(a *attachment[D]) {
	c := &call[D]{phase: a.phase}
	prepare := r.attacher.PrepareDetach
	if a.phase == PhaseAttaching {
		c.mode, prepare = a.mode, r.attacher.PrepareAttach
	}
	c.Call = prepare(r.ctx, attach.Request[D]{Volume: a.volume, Node: a.node, Mode: cmp.Or(c.mode, a.actual.Mode), Data: a.data})
	a.call = c
	// From here on, ForceDetach ends the call. If it came just before, a failing
	// detach would bring the attachment back.
	if _, held := r.attacher.Get(a.volume, a.node); !held && a.phase == PhaseDetaching {
		c.drop()
	}
	r.goroutines.Go(func() {
		guard.Run(func() error {
			_, err := c.Run()
			return err
		}, func(err error) { r.finishCall(a, err) })
	})
}

func (r *Reconciler[D]) finishCall(a *attachment[D], err error) {
	text, conflict := errorText(err), errors.Is(err, attach.ErrConflict)
	r.mu.Lock()
	c := a.call
	took := r.cfg.Clock.Since(a.since)
	n := r.nodes[a.node]
	forced := n.inUse[a.volume] && n.outOfService

	r.refreshLocked(a) // while the call is set, so that its result does not count as inherited
	a.call = nil
	if err != nil && !c.dropped && !r.stoppedLocked() && c.phase == a.phase {
		a.failures++
		a.err, a.errText = err, text
		r.changedLocked(a)
	}
	changed := []*attachment[D]{a}
	if conflict { // the attacher knows of a holder that is news here
		changed = append(changed, r.discoverLocked(a.volume)...)
	}
	r.reconcileLocked(nil, changed...)
	r.mu.Unlock()

	hooks := r.cfg.Hooks
	switch {
	case err != nil:
	case c.phase == PhaseAttaching && hooks.OnAttach != nil:
		guard.Hook(r.cfg.Logger, "OnAttach", func() { hooks.OnAttach(took) })
	case c.phase == PhaseDetaching && hooks.OnDetach != nil:
		guard.Hook(r.cfg.Logger, "OnDetach", func() { hooks.OnDetach(took, forced) })
	}
}

// errorText is what a Reason shows of a driver's error.
func errorText(err error) string {
	if err == nil {
		return ""
	}
	return bounded.Text(err.Error(), 2048)
}
