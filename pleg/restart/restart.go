package restart

import (
	"time"

	"github.com/podrig/podrig/internal/backoff"
	"github.com/podrig/podrig/pleg"
)

// Policy says which exits are followed by a restart. A v1.RestartPolicy converts
// to it. Any other value, the empty one too, counts as Always.
type Policy string

// The policies.
const (
	Always    Policy = "Always"
	OnFailure Policy = "OnFailure"
	Never     Policy = "Never"
)

// Restarts reports whether c has exited in a way that p restarts. An exit whose
// code is unknown counts as a failure.
func (p Policy) Restarts(c pleg.ContainerStatus) bool {
	if c.State != pleg.StateExited || p == Never {
		return false
	}
	failed := c.ExitCode != 0 || c.ExitCodeUnknown
	return failed || p != OnFailure
}

// Valid reports whether p is one of the three policies, or empty.
func (p Policy) Valid() bool { return p == "" || p == Always || p == OnFailure || p == Never }

// AfterFailedProbe returns the policy for an instance that failed its startup or
// liveness probe. It has failed even if it exits with 0 when it is stopped.
func (p Policy) AfterFailedProbe() Policy {
	if p == OnFailure {
		return Always
	}
	return p
}

// Backoff is the crash-loop backoff. Its zero value is the kubelet's: a field that
// is not positive has its default.
type Backoff struct {
	// Initial is the wait before the second restart in a row. Default: 10s.
	Initial time.Duration
	// Max bounds the wait, and so Initial. Default: 5m, or Initial if that is longer.
	Max time.Duration
	// ResetAfter is how long a run has to last for earlier exits not to count.
	// Default: 10m.
	ResetAfter time.Duration
}

// Action is what to do about a container.
type Action string

// The actions.
const (
	// ActionNone leaves alone an instance that runs, or whose state is unknown.
	ActionNone Action = "none"
	// ActionStart starts an instance now.
	ActionStart Action = "start"
	// ActionWait starts an instance at [Decision.At]. The kubelet shows this as
	// CrashLoopBackOff.
	ActionWait Action = "wait"
	// ActionNever is for a container that has finished for good.
	ActionNever Action = "never"
)

// Decision is the answer of [Backoff.Decide].
type Decision struct {
	Action Action
	// Attempt is the number of the instance to start, for ActionStart and ActionWait.
	Attempt int
	// At is when the wait ends, for ActionWait.
	At time.Time
	// Unstarted, for ActionStart, is the ID of an instance that was created and never
	// started, as when an agent crashed between the two. Remove it before the start.
	Unstarted string
}

// Decide says what to do about the named container of a pod. One that has
// never run starts at once, whatever the policy. Do not ask while a start of yours
// is in progress.
func (b Backoff) Decide(policy Policy, status pleg.PodStatus, name string, now time.Time) Decision {
	b = b.withDefaults()
	last, ran := status.LatestContainer(name)
	switch {
	case !ran:
		return Decision{Action: ActionStart}
	case last.State == pleg.StateCreated:
		return Decision{Action: ActionStart, Attempt: last.Attempt + 1, Unstarted: last.ID}
	case last.State != pleg.StateExited:
		return Decision{Action: ActionNone}
	case !policy.Restarts(last):
		return Decision{Action: ActionNever}
	}

	start := Decision{Action: ActionStart, Attempt: last.Attempt + 1}
	restarts := last.Attempt - b.lastReset(status, name)
	if restarts <= 0 {
		return start
	}
	exited := exitTime(last)
	// An exit far in the future means that the clock was set back. Waiting for the
	// clock to catch up could take hours.
	if exited.Sub(now) > b.Max {
		return start
	}
	due := exited.Add(b.delay(restarts))
	if !now.Before(due) {
		return start
	}
	return Decision{Action: ActionWait, Attempt: start.Attempt, At: due}
}

// Wait is the backoff for a caller that counts restarts itself. It takes the number
// of restarts in a row so far, and how long the last run lasted. It returns the wait
// from that run's exit, and the number of restarts in a row with the next one.
func (b Backoff) Wait(restarts int, ran time.Duration) (wait time.Duration, next int) {
	b = b.withDefaults()
	if restarts <= 0 || ran > b.ResetAfter {
		return 0, 1
	}
	return b.delay(restarts), restarts + 1
}

// Obsolete returns the pod's instances that can be removed. It keeps each
// container's latest two, so that the last exit can be shown, and a run that reset
// the backoff for as long as that shortens a wait.
func (b Backoff) Obsolete(status pleg.PodStatus) []pleg.ContainerStatus {
	b = b.withDefaults()
	type history struct{ latest, reset int }
	histories := map[string]history{}
	for _, c := range status.Containers {
		h := histories[c.Name]
		h.latest = max(h.latest, c.Attempt)
		if b.resets(c) {
			h.reset = max(h.reset, c.Attempt)
		}
		histories[c.Name] = h
	}

	var obsolete []pleg.ContainerStatus
	for _, c := range status.Containers {
		h := histories[c.Name]
		recent := c.Attempt >= h.latest-1
		// Attempt 0 need not stay: counting starts there when no reset is found.
		shortensWait := c.Attempt == h.reset && h.reset > 0 && b.delay(h.latest-h.reset) < b.Max
		neverStarted := c.State == pleg.StateCreated && c.Attempt < h.latest
		if neverStarted || c.State == pleg.StateExited && !recent && !shortensWait {
			obsolete = append(obsolete, c)
		}
	}
	return obsolete
}

func (b Backoff) withDefaults() Backoff {
	if b.Initial <= 0 {
		b.Initial = 10 * time.Second
	}
	if b.Max <= 0 {
		b.Max = max(5*time.Minute, b.Initial)
	}
	if b.ResetAfter <= 0 {
		b.ResetAfter = 10 * time.Minute
	}
	return b
}

// delay is the wait of a container that has been restarted that often in a row.
func (b Backoff) delay(restarts int) time.Duration {
	return backoff.Policy{Initial: b.Initial, Max: b.Max, NoJitter: true}.Delay(restarts)
}

// lastReset returns the attempt of the container's last long run, or 0.
func (b Backoff) lastReset(status pleg.PodStatus, name string) int {
	attempt := 0
	for _, c := range status.Containers {
		if c.Name == name && b.resets(c) {
			attempt = max(attempt, c.Attempt)
		}
	}
	return attempt
}

func (b Backoff) resets(c pleg.ContainerStatus) bool {
	// An instance that failed to start has no start time.
	return !c.StartedAt.IsZero() && c.FinishedAt.Sub(c.StartedAt) > b.ResetAfter
}

// exitTime falls back to the latest time that is known, since a runtime that was
// not there for an exit has no time for it.
func exitTime(c pleg.ContainerStatus) time.Time {
	switch {
	case !c.FinishedAt.IsZero():
		return c.FinishedAt
	case !c.StartedAt.IsZero():
		return c.StartedAt
	}
	return c.CreatedAt
}
