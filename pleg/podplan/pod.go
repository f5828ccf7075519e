package podplan

import (
	"cmp"
	"slices"
	"time"

	"github.com/podrig/podrig/pleg/restart"
)

// DefaultGrace is the grace period of a pod that states none.
const DefaultGrace = 30 * time.Second

// MinGrace is the least time between SIGTERM and SIGKILL, even if a preStop hook has
// used up the grace period.
const MinGrace = 2 * time.Second

// Pod is what should run. C is the runtime's own description of a container.
type Pod[C any] struct {
	// Containers have distinct names. Init containers and sidecars start in their order
	// here, and then the apps in theirs.
	Containers []Container[C]
	// Policy says which exits are followed by a restart. Default: Always. With an unknown one
	// nothing starts, and the plan's Waits say so.
	Policy restart.Policy
	// Backoff spaces out restarts and pulls.
	Backoff restart.Backoff
	// Grace is the time for preStop hooks and SIGTERM together. Default: [DefaultGrace].
	Grace time.Duration
	// ActiveDeadline, if set, fails the pod that long after its start time.
	ActiveDeadline time.Duration
	// ReadinessGates all have to be true for the pod to be Ready.
	ReadinessGates map[string]bool

	// Sandboxed says that the runtime has sandboxes, so the plan starts and stops one.
	Sandboxed bool
	// Volumes, if set, has the plan prepare volumes before any start, again when this
	// text changes, and release them at the end.
	Volumes string
}

// Container is one container of a pod. It is plain data, to be stored or sent.
type Container[C any] struct {
	Name string `json:"name"`
	// Version names what runs. When it changes, a running app or sidecar is replaced,
	// and the others are left alone.
	Version string `json:"version,omitempty"`
	Role    Role   `json:"role,omitempty"`
	// Spec is the runtime's own.
	Spec C `json:"spec"`

	// Policy, if set, takes the place of the pod's. A sidecar always restarts.
	Policy restart.Policy `json:"policy,omitempty"`
	// Rules name further exits that are followed by a restart.
	Rules []Rule `json:"rules,omitempty"`

	// Startup has to pass once before the other probes begin. A container that fails
	// Startup or Liveness is stopped. One that fails Readiness is not ready.
	Startup   *Probe `json:"startup,omitempty"`
	Liveness  *Probe `json:"liveness,omitempty"`
	Readiness *Probe `json:"readiness,omitempty"`
	// PostStart runs after each start, and the container is stopped if it fails.
	PostStart *Handler `json:"postStart,omitempty"`
	// PreStop runs before each stop, within the grace period.
	PreStop *Handler `json:"preStop,omitempty"`
}

// Role is the part that a container plays in its pod.
type Role string

// The roles.
const (
	// RoleApp is the pod's work. The pod ends when no app is left to run.
	RoleApp Role = ""
	// RoleInit has to succeed before the next container starts.
	RoleInit Role = "init"
	// RoleSidecar starts like an init container, runs beside the apps, and stops after them.
	RoleSidecar Role = "sidecar"
)

// Rule restarts a container whose exit code is among ExitCodes or, with NotIn, is not.
type Rule struct {
	ExitCodes []int `json:"exitCodes"`
	NotIn     bool  `json:"notIn,omitempty"`
}

func (r Rule) matches(code int) bool { return slices.Contains(r.ExitCodes, code) != r.NotIn }

// Handler is what a probe or a hook does. Set one of Exec, HTTP, TCP, GRPC and Sleep.
// An address with no host, as in "http://:8080/healthz" or ":8080", means the pod's.
type Handler struct {
	// Exec is a command to run in the container. It has to exit with 0.
	Exec []string `json:"exec,omitempty"`
	// HTTP is a URL to get, with Header. The status has to be from 200 to 399.
	HTTP   string              `json:"http,omitempty"`
	Header map[string][]string `json:"header,omitempty"`
	// TCP is a host:port that has to accept a connection.
	TCP string `json:"tcp,omitempty"`
	// GRPC is a host:port whose health service has to call Service serving.
	GRPC    string `json:"grpc,omitempty"`
	Service string `json:"service,omitempty"`
	// Sleep only waits, and is for hooks.
	Sleep time.Duration `json:"sleep,omitempty"`
}

// Probe is a Handler, and when to run and believe it. The defaults are those of
// package probe, and so the kubelet's.
type Probe struct {
	Handler
	InitialDelay     time.Duration `json:"initialDelay,omitempty"`
	Period           time.Duration `json:"period,omitempty"`
	Timeout          time.Duration `json:"timeout,omitempty"`
	SuccessThreshold int           `json:"successThreshold,omitempty"`
	FailureThreshold int           `json:"failureThreshold,omitempty"`
	// Grace, if set, takes the place of the pod's when this probe stops the container.
	Grace time.Duration `json:"grace,omitempty"`
}

func (p Pod[C]) grace() time.Duration { return cmp.Or(p.Grace, DefaultGrace) }

// inOrder returns the init containers and sidecars, and then the apps.
func (p Pod[C]) inOrder() (inits, apps []*Container[C]) {
	for i := range p.Containers {
		if c := &p.Containers[i]; c.Role == RoleApp {
			apps = append(apps, c)
		} else {
			inits = append(inits, c)
		}
	}
	return inits, apps
}
