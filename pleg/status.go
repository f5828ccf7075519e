package pleg

import "time"

// State is the state of a container or a sandbox.
type State string

// The states. A ready sandbox is running, and one that is not ready has exited.
// Any other value counts as StateUnknown.
const (
	StateUnknown State = "unknown"
	StateCreated State = "created"
	StateRunning State = "running"
	StateExited  State = "exited"
)

// PodStatus is all that is known of a pod. Copies share their slices, so treat
// one that a Generator returned as read-only.
type PodStatus struct {
	ID        PodID
	Name      string
	Namespace string
	Version   string // see Pod.Version
	// IPs are the addresses of the latest sandbox, or of the pod itself in a
	// runtime without sandboxes. A Generator keeps them through teardown.
	IPs        []string
	Sandboxes  []SandboxStatus
	Containers []ContainerStatus
	// Native is the runtime's own status, of a type that the runtime
	// documents. It is carried along and never compared.
	Native any
}

// SandboxStatus is one instance of a pod's sandbox.
type SandboxStatus struct {
	ID        string
	Attempt   int
	State     State
	CreatedAt time.Time
	// StatusError says why the sandbox could not be read in full, if so. The
	// pod's IPs may then be missing.
	StatusError string
}

// ContainerStatus is one instance of a container. Its times are the runtime's,
// and order nothing.
type ContainerStatus struct {
	ID         string
	Name       string
	SandboxID  string
	Attempt    int // counts the instances of this name, from 0
	State      State
	Image      string
	ImageID    string // optional: the digest of what runs
	Version    string // what the instance was started from, as package podrun names it
	CreatedAt  time.Time
	StartedAt  time.Time
	FinishedAt time.Time
	ExitCode   int // meaningful in StateExited
	// ExitCodeUnknown says that the instance has exited and the runtime cannot
	// tell how, as with a process that an earlier agent started. ExitCode then
	// means nothing: do not take its zero for success.
	ExitCodeUnknown bool
	Reason          string
	Message         string
	// StatusError says why the instance could not be read in full, if so. It may
	// well be running. See [PartialError].
	StatusError string
}

// Empty reports whether the runtime has nothing of the pod.
func (s PodStatus) Empty() bool {
	return len(s.Sandboxes) == 0 && len(s.Containers) == 0 && s.Version == ""
}

// LatestContainer returns the named container's instance with the highest attempt.
func (s PodStatus) LatestContainer(name string) (latest ContainerStatus, ok bool) {
	for _, c := range s.Containers {
		if c.Name == name && (!ok || c.Attempt > latest.Attempt) {
			latest, ok = c, true
		}
	}
	return latest, ok
}

// LatestSandbox returns the sandbox with the highest attempt.
func (s PodStatus) LatestSandbox() (latest SandboxStatus, ok bool) {
	for _, sandbox := range s.Sandboxes {
		if !ok || sandbox.Attempt > latest.Attempt {
			latest, ok = sandbox, true
		}
	}
	return latest, ok
}

// Summary returns the pod as List should show it.
func (s PodStatus) Summary() Pod {
	pod := Pod{ID: s.ID, Version: s.Version}
	for _, sandbox := range s.Sandboxes {
		pod.Sandboxes = append(pod.Sandboxes, Instance{ID: sandbox.ID, State: sandbox.State})
	}
	for _, c := range s.Containers {
		pod.Containers = append(pod.Containers, Instance{ID: c.ID, State: c.State})
	}
	return pod
}
