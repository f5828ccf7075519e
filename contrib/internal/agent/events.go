//go:build unix

package agent

import (
	"path/filepath"

	"github.com/podrig/podrig/pleg"
)

// changed wakes the worker of the event's pod.
func (a *Agent) changed(event pleg.Event) {
	if p, ok := a.workers.Get(event.Pod); ok {
		a.logEvent(p, event)
	}
	a.workers.Wake(event.Pod)
}

func (a *Agent) logEvent(p *pod, event pleg.Event) {
	switch {
	case event.Type == pleg.ContainerStarted:
		a.log.Info("container started", "pod", p.FullName(), "container", event.Name, "attempt", event.Attempt,
			"log", filepath.Join(a.dir.logs(p.ID()), logFile(event.Name, event.Attempt)))
	case event.Type == pleg.ContainerDied && event.ExitUnknown:
		a.log.Info("container vanished", "pod", p.FullName(), "container", event.Name)
	case event.Type == pleg.ContainerDied:
		a.log.Info("container exited", "pod", p.FullName(), "container", event.Name, "code", event.ExitCode)
	}
}
