package podrun

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/podrig/podrig/eviction/capacity"
	"github.com/podrig/podrig/pleg"
)

// start gives the workers all that was stored or asked for before the runtime was first listed.
func (r *Runner[C]) start() {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.started)
	running := map[pleg.PodID]bool{}
	for _, pod := range r.listed {
		running[pod.ID] = runs(pod)
		if e := r.pods[pod.ID]; e == nil || !e.restored && e.deletion == nil {
			r.unclaimed[pod.ID] = true
		}
	}
	r.listed = nil
	r.endStraysLocked()

	var begun []*entry[C]
	var others []*spec[C]
	for _, id := range slices.Sorted(maps.Keys(r.pods)) {
		switch e := r.pods[id]; {
		case e.deletion != nil:
			e.deletion.deadline = r.cfg.Clock.Now().Add(e.deletion.grace)
			r.deleting[id] = e
			r.workers.TerminateWith(id, e.shown, e.deletion.grace)
		case e.finished:
			r.publishLocked(e, e.shown, e.status) //planted:finished-not-resent
			if r.can.releaser != nil {            // the last agent may not have got that far
				r.workers.TerminateWith(id, e.shown, e.shown.grace())
			}
		case e.restored && (!e.stopped || running[id]) || r.unclaimed[id]:
			begun = append(begun, e)
		default:
			others = append(others, e.want)
		}
	}

	// Of two pods with one name, the one that has begun has to get it.
	adopted, displaced := r.shareRoom(begun, running)
	for _, e := range adopted {
		r.unclaimed[e.id] = true
		r.runLocked(e)
	}
	for _, e := range displaced {
		delete(r.unclaimed, e.id)
		r.workers.TerminateWith(e.id, e.shown, e.shown.grace()) // this pauses it
		others = append(others, e.want)
	}
	r.sortForAdmission(others)
	for _, s := range others {
		r.runLocked(r.pods[s.ID])
	}
}

// shareRoom says which of the pods that have begun keep their room. One that runs, and asks for
// what it did, always does. Any other has to fit, since it may have been stopped for another
// pod while the store was down. Of two such pods, the one that was saved last has the room.
func (r *Runner[C]) shareRoom(begun []*entry[C], running map[pleg.PodID]bool) (adopted, displaced []*entry[C]) {
	room, _ := capacity.New(r.cfg.Allocatable, capacity.Config{}) // New has checked the amounts
	var unsure []*entry[C]
	for _, e := range begun {
		if running[e.id] && reflect.DeepEqual(e.want.Admission, e.shown.Admission) {
			_ = room.Adopt(e.want.admission()) // admission refuses an invalid pod with a reason
			adopted = append(adopted, e)
		} else {
			unsure = append(unsure, e)
		}
	}
	slices.SortStableFunc(unsure, func(a, b *entry[C]) int { return cmp.Compare(b.sequence, a.sequence) })
	for _, e := range unsure {
		if room.Admit(context.Background(), e.want.admission()) == nil {
			adopted = append(adopted, e)
		} else {
			displaced = append(displaced, e)
		}
	}
	return adopted, displaced
}
