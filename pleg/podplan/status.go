package podplan

import "time"

// Status is a pod's status, in Kubernetes' terms. Copies share their slices, so treat it as read-only.
type Status struct {
	Phase Phase `json:"phase"`
	// Reason and Message say why the pod has ended or waits, as with Evicted.
	Reason     string      `json:"reason,omitempty"`
	Message    string      `json:"message,omitempty"`
	StartTime  time.Time   `json:"startTime,omitzero"`
	IPs        []string    `json:"ips,omitempty"`
	Conditions []Condition `json:"conditions"`
	// Containers are the init containers and sidecars, and then the apps, each in the pod's order.
	Containers []ContainerStatus `json:"containers"`
}

// Ready reports whether the condition Ready is true.
func (s Status) Ready() bool { return s.Condition(Ready).True }

// Finished reports whether the pod has Succeeded or Failed.
func (s Status) Finished() bool { return s.Phase.Final() }

// Condition returns the condition of that type, or a zero one.
func (s Status) Condition(t ConditionType) Condition { return findCondition(s.Conditions, t) }

// Container returns the status of the named container, or a zero one.
func (s Status) Container(name string) ContainerStatus {
	for _, c := range s.Containers {
		if c.Name == name {
			return c
		}
	}
	return ContainerStatus{}
}

// Phase is a pod's phase.
type Phase string

// The phases.
const (
	Pending   Phase = "Pending"
	Running   Phase = "Running"
	Succeeded Phase = "Succeeded"
	Failed    Phase = "Failed"
)

// Final reports whether the phase is Succeeded or Failed. A pod has one only once
// nothing of it runs, and then keeps it.
func (p Phase) Final() bool { return p == Succeeded || p == Failed }

// Condition is one of a pod's conditions.
type Condition struct {
	Type    ConditionType `json:"type"`
	True    bool          `json:"true"`
	Reason  string        `json:"reason,omitempty"`
	Message string        `json:"message,omitempty"`
	Since   time.Time     `json:"since"` // when True last changed
}

// ConditionType names a condition.
type ConditionType string

// The conditions, in the order in which a status has them.
const (
	PodReadyToStartContainers ConditionType = "PodReadyToStartContainers"
	Initialized               ConditionType = "Initialized"
	Ready                     ConditionType = "Ready"
	ContainersReady           ConditionType = "ContainersReady"
	PodScheduled              ConditionType = "PodScheduled"
)

func findCondition(conditions []Condition, t ConditionType) Condition {
	for _, c := range conditions {
		if c.Type == t {
			return c
		}
	}
	return Condition{}
}

// ContainerStatus is the status of one container.
type ContainerStatus struct {
	Name  string         `json:"name"`
	Role  Role           `json:"role,omitempty"`
	State ContainerState `json:"state"`
	// Reason and Message say why it is waiting, as with CrashLoopBackOff.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Current is the instance that runs or has terminated. While the container waits it
	// is zero, or the instance whose postStart hook runs.
	Current Run `json:"current,omitzero"`
	// Last is the instance that exited before, if any.
	Last     Run  `json:"last,omitzero"`
	Started  bool `json:"started"`
	Ready    bool `json:"ready"`
	Restarts int  `json:"restarts"`
}

// ContainerState is the state of a container.
type ContainerState string

// The states.
const (
	StateWaiting    ContainerState = "waiting"
	StateRunning    ContainerState = "running"
	StateTerminated ContainerState = "terminated"
)
