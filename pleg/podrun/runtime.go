package podrun

import (
	"context"
	"errors"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
)

// Runtime runs containers. C is its description of one, and has to be plain data that
// survives encoding/json.
//
// Its methods are called concurrently, and have to return when their context ends. Inspect
// has to show the effect of every call that has returned. Show only this agent's pods:
// the Runner ends every pod that it finds and does not want.
//
// A Runtime may also be a [pleg.Watcher], and have the other abilities in this file.
// To wrap one, embed its own type, which keeps those; embedding this interface hides them.
// Run logs the main ones that it has found.
type Runtime[C any] interface {
	pleg.Runtime
	// StartContainer starts an instance, and returns its ID once it runs or has run. From
	// then on Inspect shows it, with the Name, Attempt and Version of c, until it is removed.
	// No other instance, of any pod, may have that ID.
	//
	// A start that was given up may be asked for again, so a pod must never get two
	// instances with one Name and Attempt: return the first, or an error. A [*StartError]
	// names the reason for the status.
	StartContainer(ctx context.Context, c Instance[C]) (id string, err error)
	// Stop asks an instance to end, kills it after grace, and returns once it has exited.
	// If it is called again, the earlier deadline holds, and the instance is not asked a
	// second time. An instance that has exited or is unknown is no error.
	Stop(ctx context.Context, id string, grace time.Duration) error
	// Remove forgets an instance that is not running, with its logs. An unknown one is no error.
	Remove(ctx context.Context, id string) error
}

// Instance is one run of a container, to be started.
type Instance[C any] struct {
	Pod     Pod[C] // read-only
	Name    string
	Attempt int // counts the container's instances, from 0
	Version string
	Spec    C
	// Sandbox and IPs are set for a [Sandboxer].
	Sandbox pleg.SandboxStatus
	IPs     []string
}

// StartError is a failed start or pull, with the reason for the container's status.
type StartError = podplan.StartError

// Sandboxer is a Runtime whose pods each have a sandbox around their containers. Inspect
// shows the sandboxes, each container's SandboxID, and the pod's IPs. A sandbox that is
// of no use, as one that has lost its address, shows as exited.
type Sandboxer[C any] interface {
	// StartSandbox returns the ID of a running sandbox. A pod must never get two with one attempt.
	StartSandbox(ctx context.Context, pod Pod[C], attempt int) (id string, err error)
	// StopSandbox frees what a sandbox holds, and keeps its exited containers and their
	// logs. RemoveSandbox also stops it, and forgets it. An unknown ID is no error for either.
	StopSandbox(ctx context.Context, id string) error
	RemoveSandbox(ctx context.Context, id string) error
}

// Puller is a Runtime that has to fetch something, such as an image, before a start.
type Puller[C any] interface {
	// Pull is called before each StartContainer, with Config.LongCallTimeout. An error
	// that is no [*StartError] shows as ErrImagePull, and is retried with Config.Backoff.
	Pull(ctx context.Context, c Instance[C]) error
}

// Execer is a Runtime that can run the commands of probes and hooks.
type Execer interface {
	// ExecContainer runs a command in an instance, and returns its exit code. A command
	// that does not exist has the code 127. After timeout, unless that is zero, the runtime
	// kills the command and returns [ErrExecTimeout]. Any other error means that the command
	// could not be run, and does not count against the container.
	ExecContainer(ctx context.Context, id string, command []string, timeout time.Duration) (exitCode int, err error)
}

// ErrExecTimeout says that a command ran for longer than its timeout.
var ErrExecTimeout = errors.New("the command timed out")

// GRPCChecker is a Runtime that can run gRPC probes, which this module has no client for.
type GRPCChecker interface {
	// CheckGRPC asks the health service at host:port, and answers as a probe.Check does.
	CheckGRPC(ctx context.Context, address, service string) error
}

// Validator is a Runtime that cannot run every pod.
type Validator[C any] interface {
	// Validate names all that the runtime could not enforce. It is quick, and reads only the pod.
	Validate(pod Pod[C]) error
}

// PodRemover is a Runtime that keeps more of a pod than instances and sandboxes, such as folders.
type PodRemover interface {
	// RemovePod removes all of a pod that has stopped, in place of Remove and RemoveSandbox.
	// An unknown pod is no error.
	RemovePod(ctx context.Context, id pleg.PodID) error
}

// Releaser is a Runtime that holds something for a pod which a finished one does not need, such
// as a volume in memory.
type Releaser interface {
	// ReleasePod is called once a pod has finished, and may be called again. The pod's logs stay.
	ReleasePod(ctx context.Context, id pleg.PodID) error
}

// Host is a Runtime that knows the machine. Its answers are the defaults of Config.Node and
// Config.Allocatable, so pods are admitted and evicted with nothing set.
type Host interface {
	// Node returns nil where the machine cannot be observed.
	Node() admission.Node
	Allocatable() eviction.Resources
}

// Reclaimer is a Runtime that can free disk, as by removing unused images. Under disk
// pressure it is asked after dead containers have been removed, and before any pod is evicted.
type Reclaimer interface {
	Reclaim(ctx context.Context) error
}

// Durable is a Runtime whose pods may outlive the agent, to be taken over by the next.
// If they do, [Runner.Run] leaves them running. Otherwise it stops them before it returns.
type Durable interface {
	PodsOutliveAgent() bool
}

// abilities are a Runtime's optional interfaces. Each is nil if it lacks that one.
type abilities[C any] struct {
	sandboxer Sandboxer[C]
	puller    Puller[C]
	execer    Execer
	grpc      GRPCChecker
	validator Validator[C]
	remover   PodRemover
	releaser  Releaser
	reclaimer Reclaimer
	durable   bool
}

func abilitiesOf[C any](runtime Runtime[C]) (can abilities[C]) {
	can.sandboxer, _ = runtime.(Sandboxer[C])
	can.puller, _ = runtime.(Puller[C])
	can.execer, _ = runtime.(Execer)
	can.grpc, _ = runtime.(GRPCChecker)
	can.validator, _ = runtime.(Validator[C])
	can.remover, _ = runtime.(PodRemover)
	can.releaser, _ = runtime.(Releaser)
	can.reclaimer, _ = runtime.(Reclaimer)
	if d, ok := runtime.(Durable); ok {
		can.durable = d.PodsOutliveAgent()
	}
	return can
}
