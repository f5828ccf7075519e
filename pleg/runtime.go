package pleg

import "context"

// Runtime is what a Generator reads. Its methods are called concurrently and
// must honour their context. What they return becomes the caller's.
type Runtime interface {
	// List returns every pod that has anything left in the runtime, each once
	// and in any order. It should be cheap: it runs every period.
	List(ctx context.Context) ([]Pod, error)
	// Inspect returns one pod in full. For a pod that the runtime does not
	// have, it returns an empty status and no error. If it can read only a part
	// of the pod, it returns a [PartialError].
	Inspect(ctx context.Context, id PodID) (PodStatus, error)
}

// PartialError is an error of Inspect that still says what could be read, so that
// one broken container does not hide what happens to the others. It may be wrapped.
//
// The status is stored as after a success, and the pod is inspected at each list until
// it can be read in full. A container with a StatusError has the state that the runtime
// lists. If that has not changed, its other fields are as last read. If it has exited
// and its exit code was never read, it is in [StateUnknown]; its ContainerDied then
// comes with the exit code, or with its removal.
type PartialError struct {
	// Status has every instance of the pod. Each that could not be read has a
	// StatusError, and the state that List shows.
	Status PodStatus
	Err    error
}

func (e *PartialError) Error() string { return e.Err.Error() }
func (e *PartialError) Unwrap() error { return e.Err }

// Watcher is a Runtime that can say when to look again. Hints only lower
// latency: they may be lost, doubled or late.
type Watcher interface {
	// Watch calls hint for each pod that may have changed, until ctx ends or
	// the stream breaks. An empty ID means "look at everything", and is sent
	// once subscribed. hint never blocks. A runtime with no stream returns
	// [errors.ErrUnsupported].
	Watch(ctx context.Context, hint func(PodID)) error
}

// PodID names a pod from its creation to its removal, as a Kubernetes UID does.
type PodID string

// Pod is the cheap view of a pod. It is inspected when its Version, or the set
// of its instances and their states, differs from the stored status.
type Pod struct {
	ID PodID
	// Version is opaque and optional. It must equal PodStatus.Version for an
	// unchanged pod.
	Version    string
	Sandboxes  []Instance // optional, in any order
	Containers []Instance // in any order
}

// Instance is one run of a container or a sandbox.
type Instance struct {
	ID    string
	State State
}
