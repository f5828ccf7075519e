package podrun

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/restart"
)

// Pod is a pod that should run. It is plain data, which the Runner stores as JSON. Only ID
// and one container are required.
type Pod[C any] struct {
	// ID names the pod for its whole life, as a Kubernetes UID does.
	ID pleg.PodID `json:"id"`
	// Two pods with one Name and Namespace never run together: the later waits until the
	// earlier has ended.
	Name      string `json:"name,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// When Version changes, the pod is deleted and made anew, even if it had finished.
	Version string `json:"version,omitempty"`
	// Generation is only passed on to the reports, to tell which spec a status is of.
	Generation int64 `json:"generation,omitempty"`

	// Containers start in their order, init containers and sidecars before the apps.
	// One with no Version is replaced when its Spec, probes or hooks change.
	Containers []Container[C] `json:"containers"`
	// Sandbox is what the runtime needs to know of the pod as a whole. A change of it
	// replaces nothing.
	Sandbox C `json:"sandbox,omitzero"`

	// Policy says which exits are followed by a restart. Default: Always.
	Policy restart.Policy `json:"policy,omitempty"`
	// Grace is the time for preStop hooks and SIGTERM together. Default: 30s.
	Grace time.Duration `json:"grace,omitempty"`
	// ActiveDeadline, if set, fails the pod that long after its start.
	ActiveDeadline time.Duration `json:"activeDeadline,omitempty"`
	// ReadinessGates all have to be true for the pod to be Ready.
	ReadinessGates map[string]bool `json:"readinessGates,omitempty"`

	// Admission has the pod's priority, requests, ports and storage limits, and says whether
	// it is static. Its ID, names and grace period are taken from the fields above.
	Admission eviction.Pod `json:"admission,omitzero"`
}

// These are podplan's, so that a program needs one import.
type (
	// Container is one container of a pod.
	Container[C any] = podplan.Container[C]
	// Probe is a startup, liveness or readiness probe.
	Probe = podplan.Probe
	// Handler is what a probe or a hook does.
	Handler = podplan.Handler
	// Status is a pod's phase, its conditions and the state of each container.
	Status = podplan.Status
)

// Report is a pod's status, and the pod that it is the status of. Both are read-only.
type Report[C any] struct {
	Pod    Pod[C] `json:"pod"`
	Status Status `json:"status"`
	// Gone says that the pod was deleted, and that nothing of it is left. Status is its last.
	Gone bool `json:"gone,omitempty"`
}

func (p *Pod[C]) grace() time.Duration { return cmp.Or(p.Grace, podplan.DefaultGrace) }

func (p *Pod[C]) admission() eviction.Pod {
	a := p.Admission
	a.ID, a.Name, a.Namespace, a.GracePeriod = string(p.ID), p.Name, p.Namespace, p.grace()
	return a
}

// title is "namespace/name", or as much of it as is set, or else the ID.
func (p *Pod[C]) title() string { return p.admission().String() }

// attrs name the pod in a span or a line of the log.
func (p *Pod[C]) attrs() []slog.Attr {
	return []slog.Attr{slog.String("pod", p.title()), slog.String("uid", string(p.ID))}
}
