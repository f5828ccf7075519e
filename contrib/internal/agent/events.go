//go:build unix

package agent

import (
	"path/filepath"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrig/podrig/contrib/internal/manifest"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

// changed wakes the worker of the event's pod.
func (a *Agent) changed(event pleg.Event) {
	a.logEvent(event)
	a.workers.Wake(event.Pod)
}

func (a *Agent) logEvent(event pleg.Event) {
	p := a.livePod(event.Pod)
	switch {
	case p == nil:
	case event.Type == pleg.ContainerStarted:
		a.log.Info("container started", "pod", p.FullName(), "container", event.Name, "attempt", event.Attempt,
			"log", filepath.Join(a.dir.logs(p.ID()), logFile(event.Name, event.Attempt)))
	case event.Type == pleg.ContainerDied && event.ExitUnknown:
		a.log.Info("container vanished", "pod", p.FullName(), "container", event.Name)
	case event.Type == pleg.ContainerDied:
		a.log.Info("container exited", "pod", p.FullName(), "container", event.Name, "code", event.ExitCode)
	}
}

// endStrays ends the pods that are in the runtime with no worker: those of an
// agent whose state folder was lost, and starts that went through after they
// were given up. It runs with every scan of the manifests.
func (a *Agent) endStrays() {
	for id := range a.pleg.All() {
		if p := a.desired[id]; p != nil && !p.read().failed || a.workers.Phase(id) != lifecycle.PhaseAbsent {
			continue
		}
		// Read again: a worker that has just ended saw the pod gone.
		status, _ := a.pleg.Get(id)
		if status.Empty() {
			continue
		}
		meta := metav1.ObjectMeta{UID: types.UID(id), Name: status.Name, Namespace: status.Namespace}
		p := newPod(manifest.Pod{Pod: &v1.Pod{ObjectMeta: meta}})
		a.log.Info("ending a pod that has no manifest", "pod", p.FullName(), "uid", id)
		a.workers.TerminateWith(id, p, p.Grace())
	}
}
