package podplan

import (
	"errors"
	"slices"
	"time"

	"github.com/podrig/podrig/internal/backoff"
	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/probe"
)

// Action is one call to make. Actions are comparable.
type Action struct {
	Kind      ActionKind
	Container string // its name; empty for sandboxes and volumes
	ID        string // the instance or sandbox to act on; empty for a start
	Attempt   int    // of that instance or sandbox, or of the one to start
	Version   string // for ActionStart, the container's; for ActionPrepareVolumes, Pod.Volumes
	// Reason is set for ActionPreStop and ActionStop.
	Reason StopReason
	// Deadline, for ActionStop, is when to kill. Leave the instance at least [MinGrace].
	Deadline time.Time
}

// ActionKind is what an Action does.
type ActionKind string

// The kinds.
const (
	ActionPrepareVolumes ActionKind = "PrepareVolumes"
	ActionStartSandbox   ActionKind = "StartSandbox"
	ActionStart          ActionKind = "Start"
	ActionPostStart      ActionKind = "PostStart"
	ActionPreStop        ActionKind = "PreStop"
	ActionStop           ActionKind = "Stop"
	ActionRemove         ActionKind = "Remove"
	ActionStopSandbox    ActionKind = "StopSandbox"
	ActionRemoveSandbox  ActionKind = "RemoveSandbox"
	ActionReleaseVolumes ActionKind = "ReleaseVolumes"
)

// StopReason is why an instance is stopped.
type StopReason string

// The reasons.
const (
	StopPodEnded       StopReason = "pod ended"
	StopPodPaused      StopReason = "pod paused"
	StopSandboxLost    StopReason = "sandbox lost"
	StopOutdated       StopReason = "new version"
	StopStartupFailed  StopReason = "startup probe failed"
	StopLivenessFailed StopReason = "liveness probe failed"
	StopHookFailed     StopReason = "postStart hook failed"
	StopStateUnknown   StopReason = "state unknown"
	StopUnwanted       StopReason = "not wanted"
)

// StartError is a failed start, with the reason that the container's status shows, such
// as CreateContainerConfigError. Any other error shows as RunContainerError.
type StartError struct {
	Reason string
	Err    error
}

func (e *StartError) Error() string { return e.Reason + ": " + e.Err.Error() }
func (e *StartError) Unwrap() error { return e.Err }

// ReasonPullFailed is the StartError that is retried with the pod's Backoff, and shows
// as ImagePullBackOff meanwhile.
const ReasonPullFailed = "ErrImagePull"

// retry spaces out the tries of an action that fails, or that changes nothing.
var retry = backoff.Policy{Initial: 500 * time.Millisecond, Max: 30 * time.Second, NoJitter: true}

const hookTries = 5

// call is the last action in one slot.
type call struct {
	Action
	since     time.Time // when the first of these tries began
	ended     time.Time // when the last try did
	running   bool
	cancelled bool
	tries     int    // that have ended, in a row
	reason    string // of the last try's error, if any
	message   string
}

// slot is shared by the actions that must not overlap.
type slot struct {
	kind ActionKind
	name string
}

func (a Action) slot() slot {
	switch a.Kind {
	case ActionStart:
		return slot{a.Kind, a.Container}
	case ActionPrepareVolumes, ActionReleaseVolumes:
		return slot{kind: ActionPrepareVolumes}
	}
	return slot{a.Kind, a.ID}
}

// repeats reports whether a is another try of the call.
func (a Action) repeats(c call) bool {
	if a.Kind == ActionStart {
		// A start that fails may use up its attempt.
		return a.Version == c.Version && (c.reason != "" || a.Attempt == c.Attempt)
	}
	return a.Kind == c.Kind && a.Version == c.Version
}

// callIn returns the last call in a slot, or a zero one.
func (o *Observed) callIn(s slot) call {
	if i := o.callIndex(s); i >= 0 {
		return o.calls[i]
	}
	return call{}
}

func (o *Observed) callIndex(s slot) int {
	return slices.IndexFunc(o.calls, func(c call) bool { return c.slot() == s })
}

func (o *Observed) lastStart(container string) call { return o.callIn(slot{ActionStart, container}) }

// Done notes that an action of a plan has returned, even a cancelled one. id is that
// of what it started, if anything. The next [Observed.Update] has to come before the next plan.
func (o *Observed) Done(a Action, id string, err error, now time.Time) {
	i := o.callIndex(a.slot())
	if i < 0 {
		return
	}
	o.calls = slices.Clone(o.calls)
	c := &o.calls[i]
	c.running = false
	if c.cancelled && err != nil {
		o.calls = slices.Delete(o.calls, i, i+1)
		return
	}
	c.ended, c.reason, c.message = now, "", ""
	c.tries++
	if err != nil {
		c.reason, c.message = describeError(err)
	}
	// A hook that could not be run, as while the runtime is down, has not failed yet.
	if errors.Is(err, probe.ErrNotRun) && c.tries < hookTries {
		return
	}
	if a.Container != "" {
		o.containerDone(a, id, err, now)
	} else if err == nil {
		o.podDone(a, id)
	}
}

func describeError(err error) (reason, message string) {
	reason = "RunContainerError"
	if named := (*StartError)(nil); errors.As(err, &named) {
		reason, err = named.Reason, named.Err
	}
	return reason, bounded.Text(err.Error(), 1<<10)
}

func (o *Observed) podDone(a Action, id string) {
	switch a.Kind {
	case ActionPrepareVolumes:
		o.prepared = a.Version
	case ActionReleaseVolumes:
		o.prepared, o.released = "", true
	case ActionStartSandbox:
		if o.Sandbox.State == "" || a.Attempt > o.Sandbox.Attempt {
			o.Sandbox = Sandbox{ID: id, Attempt: a.Attempt, State: pleg.StateRunning}
		}
	case ActionStopSandbox:
		o.Sandbox.Stopped = o.Sandbox.Stopped || a.ID == o.Sandbox.ID
	}
}

func (o *Observed) containerDone(a Action, id string, err error, now time.Time) {
	h := o.Containers[a.Container]
	current := &h.Current
	switch {
	case a.Kind == ActionStart && err == nil && (!current.exists() || a.Attempt > current.Attempt):
		// So the run counts, even if the runtime has forgotten it by the next status.
		h = h.with(id, a.Attempt, h.Next.Sandbox)
	case a.ID != current.ID || !current.exists():
		return
	case a.Kind == ActionPostStart && err == nil:
		current.PostStarted = true
	case a.Kind == ActionPostStart:
		current.markToStop(StopHookFailed, now)
	case a.Kind == ActionPreStop:
		current.PreStopped = true
	case a.Kind == ActionStop && err == nil && current.State == pleg.StateUnknown:
		current.exitUnseen(now)
	}
	o.setHistory(a.Container, h)
}

func (i *Instance) markToStop(reason StopReason, now time.Time) {
	if i.StopReason == "" {
		i.StopReason, i.StopTime = reason, now.UTC()
	}
}
