package podplan

import (
	"cmp"
	"slices"
	"time"

	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/pleg"
)

// The kubelet's words for an instance whose exit nobody saw.
const (
	unknownExitCode = 137
	unknownReason   = "ContainerStatusUnknown"
)

// maxMessage bounds a text of the runtime's or of a container's that is kept.
const maxMessage = 5 << 10

// Update takes in the pod's status in the runtime. That status has to show the effect
// of every action that has been given to [Observed.Done].
//
// An exit is never forgotten. A running instance that has vanished counts as exited with
// 137, and one that the runtime cannot read stays as it was.
func (o *Observed) Update(status pleg.PodStatus, now time.Time) {
	o.updateSandboxes(status)
	if len(status.IPs) > 0 {
		o.IPs = status.IPs
	}
	o.Containers = cloneHistories(o.Containers)
	byAttempt := func(a, b pleg.ContainerStatus) int {
		return cmp.Or(cmp.Compare(a.Attempt, b.Attempt), cmp.Compare(a.ID, b.ID))
	}
	shown := slices.SortedFunc(slices.Values(status.Containers), byAttempt)
	for _, c := range shown {
		o.addIfNewer(c, status)
	}

	unclaimed := make(map[string]pleg.ContainerStatus, len(shown))
	for _, c := range shown {
		unclaimed[c.ID] = c
	}
	for name, h := range o.Containers {
		for _, i := range []*Instance{&h.Current, &h.Previous} {
			if c, ok := unclaimed[i.ID]; ok && i.exists() {
				i.update(c, now)
				delete(unclaimed, i.ID)
			} else if i.exists() {
				i.vanish(now)
			}
		}
		o.Containers[name] = h
	}
	o.updateStrays(slices.DeleteFunc(shown, func(c pleg.ContainerStatus) bool {
		_, ok := unclaimed[c.ID]
		return !ok
	}), status)
}

// AssumeStarted counts each start that the last agent had begun, and that the runtime does not
// show, as a run whose exit nobody saw. Call it after the first Update if the runtime forgets its
// containers when the agent dies, so that no job runs twice. It leaves out the containers in except.
func (o *Observed) AssumeStarted(now time.Time, except map[string]bool) {
	for _, name := range o.names() {
		h := o.Containers[name]
		shown := slices.ContainsFunc(o.strays, func(s stray) bool { return s.name == name })
		if h.Next.State == pleg.StateUnknown && !shown && !except[name] && o.Ending.Kind == "" {
			h = h.with("unknown", h.Next.Attempt, h.Next.Sandbox)
			h.Current.vanish(now)
			o.setHistory(name, h)
		}
	}
}

func (o *Observed) updateSandboxes(status pleg.PodStatus) {
	latest, ok := status.LatestSandbox()
	if ok && (o.Sandbox.State == "" || latest.Attempt > o.Sandbox.Attempt) {
		o.Sandbox = Sandbox{ID: latest.ID, Attempt: latest.Attempt, State: latest.State}
	}
	o.oldSandboxes = nil
	found := false
	for _, s := range status.Sandboxes {
		if s.ID != o.Sandbox.ID {
			o.oldSandboxes = append(o.oldSandboxes, Sandbox{ID: s.ID, Attempt: s.Attempt, State: s.State})
			continue
		}
		found = true
		if s.State != pleg.StateUnknown || s.StatusError == "" {
			o.Sandbox.State = s.State
		}
	}
	lost := o.Sandbox.ID != "" && !found
	if o.Sandbox.ID == "" {
		lost = len(status.Containers) == 0 && o.sandboxWasUsed()
	}
	if lost {
		o.Sandbox.State, o.Sandbox.Stopped = pleg.StateExited, true
	}
}

// sandboxWasUsed reports whether any container has run in the latest sandbox.
func (o *Observed) sandboxWasUsed() bool {
	for _, h := range o.Containers {
		if o.inSandbox(h.Current) {
			return true
		}
	}
	return false
}

func (o *Observed) inSandbox(i Instance) bool { return i.exists() && i.Sandbox == o.Sandbox.Attempt }

// addIfNewer makes c its container's current instance, if it is the latest that was started.
func (o *Observed) addIfNewer(c pleg.ContainerStatus, status pleg.PodStatus) {
	h := o.Containers[c.Name]
	newer := !h.Current.exists() || c.Attempt > h.Current.Attempt
	if newer && c.State != pleg.StateCreated && c.ID != h.Current.ID {
		o.Containers[c.Name] = h.with(c.ID, c.Attempt, o.sandboxOf(c, status))
	}
}

// with returns the history with a new current instance.
func (h History) with(id string, attempt, sandbox int) History {
	i := Instance{Restarts: attempt} // of an instance that an earlier agent started, no more is known
	if h.Next.exists() && h.Next.Attempt == attempt {
		i = h.Next
	}
	i.ID, i.Attempt, i.Sandbox, i.State = id, attempt, sandbox, pleg.StateUnknown
	return History{Current: i, Previous: h.Current}
}

// sandboxOf returns the attempt of c's sandbox, or -1 if the runtime does not have that.
func (o *Observed) sandboxOf(c pleg.ContainerStatus, status pleg.PodStatus) int {
	if c.SandboxID == "" || c.SandboxID == o.Sandbox.ID {
		return o.Sandbox.Attempt
	}
	for _, s := range status.Sandboxes {
		if s.ID == c.SandboxID && s.Attempt != o.Sandbox.Attempt {
			return s.Attempt
		}
	}
	return -1
}

func (i *Instance) update(c pleg.ContainerStatus, now time.Time) {
	i.gone = false
	i.unreadable = c.State == pleg.StateUnknown && c.StatusError != ""
	// A runtime may forget how an instance ended, so only real news changes an exit.
	learnsCode := i.Reason == unknownReason && c.State == pleg.StateExited && !c.ExitCodeUnknown
	if i.unreadable || i.exited() && c.State != pleg.StateRunning && !learnsCode {
		return
	}
	i.Run = Run{ID: c.ID, Attempt: i.Attempt, Image: c.Image, ImageID: c.ImageID, StartedAt: c.StartedAt.UTC()}
	i.Version = cmp.Or(c.Version, i.Version)
	switch {
	case c.State == pleg.StateRunning:
		i.State = c.State
	case c.State != pleg.StateExited:
		i.State = pleg.StateUnknown
	case c.ExitCodeUnknown:
		i.exitUnseen(cmp.Or(c.FinishedAt, now))
	default:
		i.State, i.FinishedAt, i.ExitCode = c.State, cmp.Or(c.FinishedAt, now).UTC(), c.ExitCode
		i.Reason, i.Message = cmp.Or(c.Reason, exitReason(c.ExitCode)), bounded.Text(c.Message, maxMessage)
		if i.FinishedAt.Before(i.StopTime) { // it had ended by itself, so the stop changed nothing
			i.StopReason, i.StopTime = "", time.Time{}
		}
	}
}

func exitReason(code int) string {
	if code == 0 {
		return "Completed"
	}
	return "Error"
}

func (i *Instance) vanish(now time.Time) {
	i.gone, i.unreadable = true, false
	if !i.exited() {
		i.exitUnseen(now)
	}
}

func (i *Instance) exitUnseen(at time.Time) {
	i.State, i.FinishedAt, i.ExitCode = pleg.StateExited, at.UTC(), unknownExitCode
	i.Reason, i.Message = unknownReason, "The runtime cannot say how the container ended."
}

func (o *Observed) updateStrays(shown []pleg.ContainerStatus, status pleg.PodStatus) {
	known := make(map[string]Instance, len(o.strays))
	for _, s := range o.strays {
		known[s.ID] = s.Instance
	}
	o.strays = nil
	for _, c := range shown {
		i := known[c.ID]
		i.ID, i.Attempt, i.Sandbox, i.State = c.ID, c.Attempt, o.sandboxOf(c, status), c.State
		if !slices.Contains([]pleg.State{pleg.StateCreated, pleg.StateRunning, pleg.StateExited}, c.State) {
			i.State = pleg.StateUnknown
		}
		o.strays = append(o.strays, stray{c.Name, i})
	}
}
