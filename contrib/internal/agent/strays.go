//go:build unix

package agent

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrig/podrig/contrib/internal/manifest"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

// endStraysLocked ends the pods that are in the runtime, the state folder or the
// cgroups with no worker: those whose record was lost, starts that went through after
// they were given up, and cleanups that could not finish. It runs with every scan of
// the manifests, which is how such a cleanup is retried.
func (a *Agent) endStraysLocked() {
	for id := range a.pleg.All() {
		if !a.isStrayLocked(id) {
			continue
		}
		// Read again: a worker that has just ended saw the pod gone.
		if status, _ := a.pleg.Get(id); !status.Empty() {
			a.endStrayLocked(id, status.Name, status.Namespace)
		}
	}
	for _, id := range slices.Concat(a.podFolders(), a.podCgroups()) {
		if a.isStrayLocked(id) {
			a.endStrayLocked(id, "", "")
		}
	}
	// What somebody else removed is no longer left over.
	for id := range a.leftovers {
		if a.workers.Phase(id) == lifecycle.PhaseAbsent {
			delete(a.leftovers, id)
		}
	}
}

func (a *Agent) isStrayLocked(id pleg.PodID) bool {
	p := a.desired[id]
	wanted := p != nil && !p.read().failed
	return !wanted && a.workers.Phase(id) == lifecycle.PhaseAbsent
}

func (a *Agent) endStrayLocked(id pleg.PodID, name, namespace string) {
	p := newPod(manifest.Pod{Pod: &v1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(id), Name: name, Namespace: namespace}}})
	p.stray = true
	p.markDeleted()
	if a.leftovers[id] == "" {
		a.log.Info("removing what is left of a pod", "uid", id)
	}
	a.workers.TerminateWith(id, p, p.Grace())
}

func (a *Agent) podFolders() []pleg.PodID {
	ids, err := a.dir.pods()
	if err != nil {
		a.log.Warn("cannot list the saved pods", "err", err)
	}
	return ids
}

func (a *Agent) podCgroups() []pleg.PodID {
	ids, err := a.engine.PodsWithCgroups()
	if err != nil {
		a.log.Warn("cannot list the pods' cgroups", "err", err)
	}
	return ids
}

// noteCleanUp records how the last removal for a pod went, and logs a new failure.
func (a *Agent) noteCleanUp(id pleg.PodID, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil {
		delete(a.leftovers, id)
		return
	}
	if a.leftovers[id] != err.Error() {
		a.log.Warn("cannot clean up after a pod; will try again", "uid", id, "err", err)
	}
	a.leftovers[id] = err.Error()
}
