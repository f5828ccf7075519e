package pleg

import "slices"

// EventType says what happened.
type EventType string

// The event types. More may be added: treat one that you do not know as PodChanged.
const (
	ContainerStarted EventType = "ContainerStarted"
	ContainerDied    EventType = "ContainerDied"
	ContainerRemoved EventType = "ContainerRemoved"
	SandboxStarted   EventType = "SandboxStarted"
	SandboxDied      EventType = "SandboxDied"
	SandboxRemoved   EventType = "SandboxRemoved"
	// PodChanged says to read the pod's status again. It stands for any change
	// that has no event of its own, and for events that were coalesced.
	PodChanged EventType = "PodChanged"
	// Resync says that any pod may have changed. Read them all again: those in
	// All, and those that you know of and that may be gone from it.
	Resync EventType = "Resync"
)

// Event is one change of a pod.
type Event struct {
	Type EventType
	Pod  PodID // empty for Resync

	ID      string // of the container or sandbox
	Name    string // of the container
	Attempt int

	// ExitCode is that of a ContainerDied, unless ExitUnknown says that the
	// instance vanished before it was seen to exit, or has ExitCodeUnknown.
	ExitCode    int
	ExitUnknown bool
}

// diff returns the events that lead from one status to the next, ends first.
// Sandboxes end after their containers, and start before them.
func diff(id PodID, old, next PodStatus) []Event {
	sandboxEnds, sandboxStarts := transitions(sandboxParts(id, old), sandboxParts(id, next), SandboxStarted, SandboxDied, SandboxRemoved)
	ends, starts := transitions(containerParts(id, old), containerParts(id, next), ContainerStarted, ContainerDied, ContainerRemoved)
	events := slices.Concat(ends, sandboxEnds, sandboxStarts, starts)
	if len(events) == 0 && !sameStatus(old, next) {
		return []Event{{Type: PodChanged, Pod: id}}
	}
	return events
}

// part is a container or a sandbox, with what its events would say.
type part struct {
	Event
	state State
}

func (p part) event(t EventType) Event {
	p.Type = t
	return p.Event
}

func sandboxParts(id PodID, status PodStatus) (parts []part) {
	for _, s := range status.Sandboxes {
		parts = append(parts, part{Event{Pod: id, ID: s.ID, Attempt: s.Attempt}, s.State})
	}
	return parts
}

func containerParts(id PodID, status PodStatus) (parts []part) {
	for _, c := range status.Containers {
		p := part{Event{Pod: id, ID: c.ID, Name: c.Name, Attempt: c.Attempt}, c.State}
		if c.State == StateExited {
			p.ExitUnknown = c.ExitCodeUnknown
			if !c.ExitCodeUnknown {
				p.ExitCode = c.ExitCode
			}
		}
		parts = append(parts, p)
	}
	return parts
}

func transitions(old, next []part, started, died, removed EventType) (ends, starts []Event) {
	before, after := statesOf(old), statesOf(next)
	for _, p := range old {
		if _, remains := after[p.ID]; remains {
			continue
		}
		if p.state != StateExited {
			vanished := p.event(died)
			vanished.ExitUnknown = true
			ends = append(ends, vanished)
		}
		p.ExitCode, p.ExitUnknown = 0, false
		ends = append(ends, p.event(removed))
	}
	for _, p := range next {
		switch p.state {
		case before[p.ID]:
		case StateRunning:
			starts = append(starts, p.event(started))
		case StateExited:
			ends = append(ends, p.event(died))
		}
	}
	return ends, starts
}

func statesOf(parts []part) map[string]State {
	states := make(map[string]State, len(parts))
	for _, p := range parts {
		states[p.ID] = p.state
	}
	return states
}

// sameStatus ignores Native, and the order of instances.
func sameStatus(a, b PodStatus) bool {
	return a.Name == b.Name && a.Namespace == b.Namespace && a.Version == b.Version &&
		slices.Equal(a.IPs, b.IPs) &&
		sameSet(a.Sandboxes, b.Sandboxes, func(s SandboxStatus) SandboxStatus {
			s.CreatedAt = s.CreatedAt.UTC() // so that == compares instants
			return s
		}) &&
		sameSet(a.Containers, b.Containers, func(c ContainerStatus) ContainerStatus {
			c.CreatedAt, c.StartedAt, c.FinishedAt = c.CreatedAt.UTC(), c.StartedAt.UTC(), c.FinishedAt.UTC()
			return c
		})
}

func sameSet[T comparable](a, b []T, canonical func(T) T) bool {
	set := make(map[T]bool, len(a))
	for _, v := range a {
		set[canonical(v)] = true
	}
	return len(a) == len(b) && !slices.ContainsFunc(b, func(v T) bool { return !set[canonical(v)] })
}
