package podruntest

import (
	"maps"
	"slices"

	"github.com/podrig/podrig/pleg"
)

// The methods in this file are the test's. They meet no fault, are not recorded, and do
// nothing to a pod or a container that the runtime does not have.

// Pods returns the IDs of the pods of which anything is left, in order.
func (r *Runtime[C]) Pods() []pleg.PodID {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.pods))
}

// Status returns what Inspect would.
func (r *Runtime[C]) Status(pod pleg.PodID) pleg.PodStatus {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status(pod)
}

// Running returns the names of a pod's containers that run, in the order of their creation.
func (r *Runtime[C]) Running(pod pleg.PodID) (names []string) {
	for _, c := range r.Status(pod).Containers {
		if c.State == pleg.StateRunning {
			names = append(names, c.Name)
		}
	}
	return names
}

// Exit ends a container with an exit code, and reports whether it was running.
func (r *Runtime[C]) Exit(pod pleg.PodID, container string, code int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := r.runningInstance(pod, container)
	r.exit(i, code)
	return i != nil
}

// SetCommand changes what a command does in a container's running instance, and reports
// whether there is one. The next instance has its own Behavior.
func (r *Runtime[C]) SetCommand(pod pleg.PodID, container, command string, does Command) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := r.runningInstance(pod, container)
	if i != nil {
		i.setCommand(command, does)
	}
	return i != nil
}

// Forget drops all instances of a container, as a garbage collector or an operator may.
func (r *Runtime[C]) Forget(pod pleg.PodID, container string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.status(pod).Containers {
		if c.Name == container {
			r.remove(r.instances[c.ID])
		}
	}
}

// ForgetPod drops all of a pod, as a reboot may.
func (r *Runtime[C]) ForgetPod(pod pleg.PodID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.forgetPod(r.pods[pod])
}

// KillSandbox makes a pod's sandbox exit. Its containers run on, and it keeps its address
// until it is stopped.
func (r *Runtime[C]) KillSandbox(pod pleg.PodID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.killSandbox(r.pods[pod])
}

func (m *machine[C]) runningInstance(pod pleg.PodID, container string) *instance {
	if p := m.pods[pod]; p != nil {
		for _, i := range p.instances {
			if i.Name == container && i.running() {
				return i
			}
		}
	}
	return nil
}

func (i *instance) setCommand(command string, does Command) {
	if i.behavior.Commands == nil {
		i.behavior.Commands = map[string]Command{}
	}
	i.behavior.Commands[command] = does
}
