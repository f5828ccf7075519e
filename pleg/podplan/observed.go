package podplan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/probe"
)

// Observed is all that is known of a pod: what the runtime shows, and what the runtime
// cannot know or may forget. Its zero value is a pod that has not begun.
//
// Store its JSON to carry on after a restart. Deadlines, retries and actions in
// progress are left out of that, so a grace period begins anew. Change it through its
// methods; the fields are exported to be stored and read.
type Observed struct {
	StartTime  time.Time          `json:"startTime,omitzero"`
	IPs        []string           `json:"ips,omitempty"`
	Sandbox    Sandbox            `json:"sandbox,omitzero"` // the latest
	Containers map[string]History `json:"containers,omitempty"`
	Ending     Ending             `json:"ending,omitzero"`
	// Final is the pod's phase once that can no longer change.
	Final      Phase       `json:"final,omitempty"`
	Conditions []Condition `json:"conditions,omitempty"`

	strays       []stray   // the runtime's instances that are in no History
	oldSandboxes []Sandbox // the runtime's other sandboxes
	calls        []call
	prepared     string // the Pod.Volumes that are ready
	released     bool   // the volumes have been released, and not asked for since
}

// Sandbox is one instance of a pod's sandbox. A runtime without sandboxes has one with no
// ID, which lasts until the runtime loses all of the pod, as in a reboot.
type Sandbox struct {
	ID      string     `json:"id,omitempty"`
	Attempt int        `json:"attempt,omitempty"`
	State   pleg.State `json:"state,omitempty"` // empty: there has been none
	// Paused says that it is given up because the pod was paused, which is no failure.
	Paused bool `json:"paused,omitempty"`
	// Stopped says that it has been stopped or is gone. One that died still holds its address.
	Stopped bool `json:"stopped,omitempty"`
}

func (s Sandbox) ready() bool { return s.State == pleg.StateRunning && !s.Paused && !s.Stopped }

// History is a container's last two instances.
type History struct {
	Current  Instance `json:"current,omitzero"`
	Previous Instance `json:"previous,omitzero"`
	// Next has the Attempt, Version and Restarts of a start that has been asked for. Its State
	// is unknown once that start has begun.
	Next Instance `json:"next,omitzero"`
}

// Run is what a status shows of one instance of a container.
type Run struct {
	ID         string    `json:"id,omitempty"`
	Attempt    int       `json:"attempt,omitempty"`
	Image      string    `json:"image,omitempty"`
	ImageID    string    `json:"imageID,omitempty"`
	StartedAt  time.Time `json:"startedAt,omitzero"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
	ExitCode   int       `json:"exitCode,omitempty"`
	Reason     string    `json:"reason,omitempty"`
	Message    string    `json:"message,omitempty"`
}

// Instance is a Run, and what has been done about it. It is zero if there is none.
type Instance struct {
	Run
	State    pleg.State `json:"state,omitempty"`
	Version  string     `json:"version,omitempty"`
	Sandbox  int        `json:"sandbox,omitempty"`  // the attempt of its sandbox
	Restarts int        `json:"restarts,omitempty"` // in a row, for the backoff
	// Probes has no Message, which may hold the container's output.
	Probes      probe.Result `json:"probes,omitzero"`
	PostStarted bool         `json:"postStarted,omitempty"`
	PreStopped  bool         `json:"preStopped,omitempty"`
	// StopReason and StopTime are set once the instance is to be stopped.
	StopReason StopReason `json:"stopReason,omitempty"`
	StopTime   time.Time  `json:"stopTime,omitzero"`

	deadline   time.Time // of its grace period
	gone       bool      // the runtime no longer has it
	unreadable bool      // the runtime has it, and cannot say how it is
}

func (i Instance) exists() bool { return i.State != "" }
func (i Instance) exited() bool { return i.State == pleg.StateExited }

// mayRun reports whether the instance runs, or is not known not to.
func (i Instance) mayRun() bool { return i.State == pleg.StateRunning || i.State == pleg.StateUnknown }

// stray is an instance that never started, has been superseded, or should not exist.
type stray struct {
	name string
	Instance
}

// Ending says that a pod is being stopped, or has been.
type Ending struct {
	Kind EndKind `json:"kind"`
	// Reason and Message go into the status.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Grace is the time that the containers have to stop. Default: the pod's.
	Grace time.Duration `json:"grace,omitempty"`

	deadline time.Time
}

// EndKind is what becomes of a pod once it has stopped.
type EndKind string

// The kinds.
const (
	// EndFinished leaves the phase to the apps' exit codes. It suits a deletion.
	EndFinished EndKind = "finished"
	// EndFailed makes the pod Failed.
	EndFailed EndKind = "failed"
	// EndPaused makes the pod Pending until [Observed.Resume]. It then starts again from
	// its first init container. An app that the pause interrupted runs again, whatever
	// its policy; one that exited with 0 was not interrupted.
	EndPaused EndKind = "paused"
)

// End has the pod stopped. The first ending stays, unless it was a pause. A later one
// can only bring the deadline forward.
func (o *Observed) End(e Ending, now time.Time) {
	old := o.Ending
	if old.Kind == "" || old.Kind == EndPaused && e.Kind != EndPaused {
		o.Ending = e
		o.Ending.Grace, o.Ending.deadline = old.Grace, old.deadline
	}
	if e.Grace == 0 {
		return // Next fills in the pod's own, unless there is one already
	}
	grace := max(e.Grace, time.Nanosecond)
	if old.Grace > 0 {
		o.Ending.deadline = cmp.Or(old.deadline, now.Add(old.Grace))
	}
	o.Ending.Grace = min(cmp.Or(old.Grace, grace), grace)
	o.Ending.deadline = earliest(o.Ending.deadline, now.Add(grace))
}

// Resume ends a pause, and does nothing to a pod that is not paused.
func (o *Observed) Resume() {
	if o.Ending.Kind == EndPaused {
		o.Ending = Ending{}
	}
}

// Probed notes what the probes say of the named container's current instance.
func (o *Observed) Probed(container string, result probe.Result) {
	result.Message = ""
	if h := o.Containers[container]; h.Current.exists() && h.Current.Probes != result {
		h.Current.Probes = result
		o.setHistory(container, h)
	}
}

// setHistory copies the map, so that no copy of an Observed changes with another.
func (o *Observed) setHistory(name string, h History) {
	o.Containers = cloneHistories(o.Containers)
	o.Containers[name] = h
}

func cloneHistories(histories map[string]History) map[string]History {
	clone := make(map[string]History, len(histories))
	maps.Copy(clone, histories)
	return clone
}

func (o *Observed) names() []string { return slices.Sorted(maps.Keys(o.Containers)) }

// earliest takes a zero time for none.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
