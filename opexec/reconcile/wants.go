package reconcile

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/podrig/podrig/opexec/attach"
)

// Want says all that user needs now, in place of what it wanted before. It does
// not wait. Wanting something again keeps its place in line, and replaces its Data
// for later calls.
//
// All users of one attachment must ask for the same mode. A change to or from an
// exclusive mode needs a detach, and so waits while the volume is in use. Refresh is
// refused, since it describes one call and not a state. After an error, nothing has changed.
func (r *Reconciler[D]) Want(user string, reqs ...attach.Request[D]) error {
	if user == "" {
		return errors.New("reconcile: the user is empty")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	before, _ := r.users.Get(user)
	if err := r.checkLocked(reqs, before); err != nil {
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

// checkLocked says what is wrong with the requests of a user who has wanted before.
func (r *Reconciler[D]) checkLocked(reqs []attach.Request[D], before []*attachment[D]) error {
	ownWants := make(map[id]int, len(before))
	for _, a := range before {
		ownWants[a.id] = 1
	}
	modes := make(map[id]attach.Mode, len(reqs))
	for _, req := range reqs {
		i := id{req.Volume, req.Node}
		a := r.findLocked(i)
		switch {
		case req.Volume == "":
			return fmt.Errorf("%v: Volume is empty", req)
		case req.Node == "":
			return fmt.Errorf("%v: Node is empty", req)
		case !req.Mode.Shared() && !exclusive(req.Mode):
			return fmt.Errorf("%v: Mode must be %s, %s, %s or %s",
				req, attach.ReadWriteOnce, attach.ReadWriteOncePod, attach.ReadOnlyMany, attach.ReadWriteMany)
		case req.Refresh:
			return fmt.Errorf("%v: Refresh is not supported", req)
		case modes[i] != "" && modes[i] != req.Mode:
			return fmt.Errorf("%v: it is also requested as %s", req, modes[i])
		case a != nil && a.users > ownWants[i] && a.mode != req.Mode:
			return fmt.Errorf("%v: another user wants it as %s", req, a.mode)
		}
		modes[i] = req.Mode
	}
	return nil
}

func (r *Reconciler[D]) replaceWantsLocked(user string, reqs []attach.Request[D]) {
	before, _ := r.users.Get(user)
	var after, discovered []*attachment[D]
	seen := make(map[id]bool, len(reqs))
	for _, req := range reqs {
		i := id{req.Volume, req.Node}
		if _, known := r.volumes.Get(i.volume); !known {
			discovered = append(discovered, r.discoverLocked(i.volume)...)
		}
		a := r.recordLocked(i)
		r.setRequestLocked(a, req)
		if !seen[i] {
			seen[i] = true
			a.users++
			after = append(after, a)
		}
	}
	for _, a := range before {
		a.users--
		if !a.wanted() {
			a.since = r.cfg.Clock.Now()
			a.parent.withdraw(a)
			a.wakeWaiters()
		}
	}
	if len(after) > 0 {
		r.users.Set(user, after)
	} else {
		r.users.Delete(user)
	}
	r.reconcileLocked(slices.Concat(after, before, discovered)...)
}

func (r *Reconciler[D]) setRequestLocked(a *attachment[D], req attach.Request[D]) {
	a.data = req.Data
	if !a.wanted() || a.mode != req.Mode {
		r.arrivals++
		a.arrival = r.arrivals
		a.mode = req.Mode
		a.since = r.cfg.Clock.Now()
		a.parent.withdraw(a)
	}
	// The new Data may be what mends a failing attach. A call that is backing off
	// has no place in line to lose, so it is dropped and made again.
	if a.call != nil && !r.retryAtLocked(a).IsZero() {
		a.call.drop()
	}
}

// MarkSynced says that every want, and all that is in use, has been given. From
// then on, what was restored or found and is not wanted is detached.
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
	n, _ := r.nodes.Get(node)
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
	n, _ := r.nodes.Get(node)
	n.outOfService = outOfService
	r.setNodeLocked(node, n)
}

func (r *Reconciler[D]) setNodeLocked(name string, n node) {
	old, _ := r.nodes.Get(name)
	if len(n.inUse) > 0 || n.outOfService {
		r.nodes.Set(name, n)
	} else {
		r.nodes.Delete(name)
	}
	for _, volumes := range []map[string]bool{old.inUse, n.inUse} {
		for _, volume := range slices.Sorted(maps.Keys(volumes)) { // so that a seeded test replays
			if a := r.findLocked(id{volume, name}); a != nil {
				r.reconcileLocked(a)
			}
		}
	}
}
