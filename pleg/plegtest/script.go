package plegtest

import (
	"fmt"
	"slices"

	"github.com/podrig/podrig/pleg"
)

// killedCode is the exit code after SIGKILL.
const killedCode = 137

// Set replaces the pod status.ID with a copy of status, for any shape that the
// other methods do not make. An empty status removes the pod. The IDs of
// sandboxes and containers should be unique across pods.
func (r *Runtime) Set(status pleg.PodStatus) {
	r.edit(status.ID, func(s *pleg.PodStatus) bool {
		*s = clone(status)
		return true
	})
}

// RemovePod removes a pod with all that it has, and reports whether it was there.
func (r *Runtime) RemovePod(pod pleg.PodID) bool {
	return r.edit(pod, func(s *pleg.PodStatus) bool {
		found := !s.Empty()
		*s = pleg.PodStatus{}
		return found
	})
}

// StartSandbox adds a running sandbox as the pod's next attempt, and returns its
// ID. The pod's IPs become ips. Sandboxes are optional.
func (r *Runtime) StartSandbox(pod pleg.PodID, ips ...string) (id string) {
	now := r.clock.Now()
	r.edit(pod, func(s *pleg.PodStatus) bool {
		id = r.newID(pod, "sandbox")
		sandbox := pleg.SandboxStatus{ID: id, State: pleg.StateRunning, CreatedAt: now}
		if last, ok := s.LatestSandbox(); ok {
			sandbox.Attempt = last.Attempt + 1
		}
		s.Sandboxes, s.IPs = append(s.Sandboxes, sandbox), slices.Clone(ips)
		return true
	})
	return id
}

// StopSandbox ends a sandbox, and its containers with code 137. As in a real
// runtime, its IPs are released. It reports whether the sandbox was running.
func (r *Runtime) StopSandbox(id string) bool {
	now := r.clock.Now()
	return r.edit(r.owner(id), func(s *pleg.PodStatus) bool {
		i := sandboxIndex(s, id)
		if i < 0 || s.Sandboxes[i].State != pleg.StateRunning {
			return false
		}
		s.Sandboxes[i].State = pleg.StateExited
		releaseIPs(s, id)
		for i := range s.Containers {
			if c := &s.Containers[i]; c.SandboxID == id && c.State != pleg.StateExited {
				c.State, c.ExitCode, c.FinishedAt = pleg.StateExited, killedCode, now
			}
		}
		return true
	})
}

// RemoveSandbox removes a sandbox and its containers, whatever their state, and
// reports whether it was there.
func (r *Runtime) RemoveSandbox(id string) bool {
	return r.edit(r.owner(id), func(s *pleg.PodStatus) bool {
		i := sandboxIndex(s, id)
		if i < 0 {
			return false
		}
		releaseIPs(s, id)
		s.Sandboxes = slices.Delete(s.Sandboxes, i, i+1)
		s.Containers = slices.DeleteFunc(s.Containers, func(c pleg.ContainerStatus) bool { return c.SandboxID == id })
		return true
	})
}

// StartContainer adds a running container as the next attempt of its name, in
// the pod's latest sandbox if it has one, and returns its ID. It does so even
// while an earlier attempt runs, so that a test can see an agent start one twice.
func (r *Runtime) StartContainer(pod pleg.PodID, name string) (id string) {
	now := r.clock.Now()
	r.edit(pod, func(s *pleg.PodStatus) bool {
		id = r.newID(pod, name)
		sandbox, _ := s.LatestSandbox()
		c := pleg.ContainerStatus{
			ID: id, Name: name, SandboxID: sandbox.ID,
			State: pleg.StateRunning, CreatedAt: now, StartedAt: now,
		}
		if last, ok := s.LatestContainer(name); ok {
			c.Attempt = last.Attempt + 1
		}
		s.Containers = append(s.Containers, c)
		return true
	})
	return id
}

// ExitContainer ends a container with an exit code. It reports false, and
// changes nothing, if the container has exited or is gone.
func (r *Runtime) ExitContainer(id string, code int) bool {
	now := r.clock.Now()
	return r.edit(r.owner(id), func(s *pleg.PodStatus) bool {
		i := containerIndex(s, id)
		if i < 0 || s.Containers[i].State == pleg.StateExited {
			return false
		}
		c := &s.Containers[i]
		c.State, c.ExitCode, c.FinishedAt = pleg.StateExited, code, now
		return true
	})
}

// RemoveContainer removes a container, whatever its state, and reports whether
// it was there.
func (r *Runtime) RemoveContainer(id string) bool {
	return r.edit(r.owner(id), func(s *pleg.PodStatus) bool {
		i := containerIndex(s, id)
		if i < 0 {
			return false
		}
		s.Containers = slices.Delete(s.Containers, i, i+1)
		return true
	})
}

// edit calls change under the lock. If that reports a change, edit stores it
// and sends the hint.
func (r *Runtime) edit(pod pleg.PodID, change func(*pleg.PodStatus) bool) bool {
	r.mu.Lock()
	status := r.status(pod)
	changed := change(&status)
	if changed {
		r.store(pod, status)
	}
	r.mu.Unlock()
	if changed {
		r.Hint(pod)
	}
	return changed
}

func (r *Runtime) store(pod pleg.PodID, status pleg.PodStatus) {
	for _, old := range instances(r.pods[pod].Summary()) {
		delete(r.owners, old.ID)
	}
	if status.Empty() {
		delete(r.pods, pod)
		return
	}
	r.pods[pod] = status
	for _, instance := range instances(status.Summary()) {
		r.owners[instance.ID] = pod
	}
}

func (r *Runtime) owner(id string) pleg.PodID {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.owners[id]
}

// newID counts per pod, so that IDs do not depend on the order of goroutines.
func (r *Runtime) newID(pod pleg.PodID, name string) string {
	r.serials[pod]++
	return fmt.Sprintf("%s/%s-%d", pod, name, r.serials[pod])
}

func releaseIPs(s *pleg.PodStatus, sandboxID string) {
	if latest, _ := s.LatestSandbox(); latest.ID == sandboxID {
		s.IPs = nil
	}
}

func sandboxIndex(s *pleg.PodStatus, id string) int {
	return slices.IndexFunc(s.Sandboxes, func(s pleg.SandboxStatus) bool { return s.ID == id })
}

func containerIndex(s *pleg.PodStatus, id string) int {
	return slices.IndexFunc(s.Containers, func(c pleg.ContainerStatus) bool { return c.ID == id })
}

func instances(pod pleg.Pod) []pleg.Instance {
	return slices.Concat(pod.Sandboxes, pod.Containers)
}
