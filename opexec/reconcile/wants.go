package reconcile

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/podrig/podrig/opexec/attach"
)

// Want says all that user needs now, in place of what it wanted before. It does
// not wait. After an error, nothing has changed.
//
// The user keeps its place in line unless it asks for something new. All users of
// one attachment must ask for the same mode. A change to or from an exclusive mode
// needs a detach, and so waits while the volume is in use. Refresh is refused,
// since it describes one call and not a state.
//
// The newest Data of an attachment is kept for its detach, and is never shown. What
// was never wanted is detached with zero Data; to supply some, want and release it
// before Run.
func (r *Reconciler[D]) Want(user string, reqs ...attach.Request[D]) error {
	if user == "" {
		return errors.New("reconcile: the user is empty")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.checkLocked(user, reqs); err != nil {
		return fmt.Errorf("reconcile: user %q: %w", user, err)
	}
	r.replaceWantsLocked(user, reqs)
	return nil
}

// Release says that user needs nothing any more. It does not wait.
func (r *Reconciler[D]) Release(user string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.replaceWantsLocked(user, nil)
}

func (r *Reconciler[D]) checkLocked(name string, reqs []attach.Request[D]) error {
	u := r.users[name]
	modes := make(map[id]attach.Mode, len(reqs))
	first := make(map[string]attach.Request[D], len(reqs)) // by volume
	for _, req := range reqs {
		i := id{req.Volume, req.Node}
		a := r.findLocked(i)
		other, again := first[req.Volume]
		switch {
		case req.Volume == "":
			return fmt.Errorf("%v: Volume is empty", req)
		case req.Node == "":
			return fmt.Errorf("%v: Node is empty", req)
		case !req.Mode.Shared() && req.Mode != attach.ReadWriteOnce && req.Mode != attach.ReadWriteOncePod:
			return fmt.Errorf("%v: Mode must be %s, %s, %s or %s",
				req, attach.ReadWriteOnce, attach.ReadWriteOncePod, attach.ReadOnlyMany, attach.ReadWriteMany)
		case req.Refresh:
			return fmt.Errorf("%v: Refresh is not supported", req)
		case modes[i] != "" && modes[i] != req.Mode:
			return fmt.Errorf("%v: it is also requested as %s", req, modes[i])
		case a != nil && a.mode != req.Mode && (len(a.users) > 1 || a.wanted() && !a.users[u]):
			return fmt.Errorf("%v: another user wants it as %s", req, a.mode)
		case again && other.Node != req.Node && (exclusive(req.Mode) || exclusive(other.Mode)):
			return fmt.Errorf("%v: it can never be had together with %v", req, other)
		case !again:
			first[req.Volume] = req
		}
		modes[i] = req.Mode
	}
	return nil
}

func (r *Reconciler[D]) replaceWantsLocked(name string, reqs []attach.Request[D]) {
	u, ok := r.users[name]
	if !ok {
		u = &user[D]{name: name}
		r.users[name] = u
	}
	before := u.wants
	u.wants = nil
	var discovered []*attachment[D]
	kept := make(map[*attachment[D]]bool, len(reqs))
	for _, req := range reqs {
		if _, known := r.volumes[req.Volume]; !known {
			discovered = append(discovered, r.discoverLocked(req.Volume)...)
		}
		a := r.recordLocked(id{req.Volume, req.Node})
		r.wantLocked(u, a, req)
		if !kept[a] {
			kept[a] = true
			u.wants = append(u.wants, a)
		}
	}
	for _, a := range before {
		if !kept[a] {
			delete(a.users, u)
			a.lastUser = name
		}
		if !a.wanted() {
			a.since = r.cfg.Clock.Now()
			a.wakeWaiters()
		}
	}
	if len(u.wants) == 0 {
		delete(r.users, name)
	}
	r.reconcileLocked(u, slices.Concat(before, discovered)...)
}

func (r *Reconciler[D]) wantLocked(u *user[D], a *attachment[D], req attach.Request[D]) {
	r.arrivals++
	if !a.users[u] || a.mode != req.Mode {
		u.arrival = r.arrivals
	}
	if !a.wanted() || a.mode != req.Mode {
		a.arrival, a.since, a.granted = r.arrivals, r.cfg.Clock.Now(), false
	}
	a.users[u] = true
	a.lastUser, a.mode, a.data = u.name, req.Mode, req.Data
	// The new Data may be what mends a failing attach. A call that is backing off
	// has no place in line to lose, so it is dropped and made again.
	if a.call != nil && !r.retryAtLocked(a).IsZero() {
		a.call.drop()
	}
}

// MarkSynced says that every want, and all that is in use, has been given. From
// then on, what was restored and is not wanted is detached.
//
// If restored holders conflict and are all wanted, one that is known to be attached
// keeps the volume, or else one that is in use, or else the first to be wanted.
func (r *Reconciler[D]) MarkSynced() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.synced {
		r.synced = true
		r.reconcileAllLocked()
	}
}

// node is what the caller has said of a node. Its zero value is not stored.
type node struct {
	inUse        map[string]bool // by volume
	outOfService bool
}

// SetInUse says all the volumes that a node uses now, in place of those before.
// They are not detached from it, though a detach that has reached the driver goes
// on. So mark a volume in use first, then call Wait, and then mount it.
func (r *Reconciler[D]) SetInUse(node string, volumes ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.nodes[node]
	n.inUse = make(map[string]bool, len(volumes))
	for _, volume := range volumes {
		n.inUse[volume] = true
	}
	r.setNodeLocked(node, n)
}

// SetOutOfService says whether a node is out of service, as Kubernetes' taint of
// that name does. While it is, what is not wanted there is detached even if it is
// in use. Say so only of a node that cannot write, such as one that is powered off.
func (r *Reconciler[D]) SetOutOfService(node string, outOfService bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.nodes[node]
	n.outOfService = outOfService
	r.setNodeLocked(node, n)
}

func (r *Reconciler[D]) setNodeLocked(name string, n node) {
	old := r.nodes[name]
	if len(n.inUse) > 0 || n.outOfService {
		r.nodes[name] = n
	} else {
		delete(r.nodes, name)
	}
	for _, volumes := range []map[string]bool{old.inUse, n.inUse} {
		for _, volume := range slices.Sorted(maps.Keys(volumes)) { // so that a seeded test replays
			if a := r.findLocked(id{volume, name}); a != nil {
				r.reconcileLocked(nil, a)
			}
		}
	}
}
