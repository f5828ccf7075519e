package startupmonitor

import (
	"context"
	"errors"
	"time"
)

var (
	// ErrSuperseded means that the live manifest is not the one that was watched.
	ErrSuperseded = errors.New("startupmonitor: another install is live")
	// ErrNoFallback means that no stored revision is fit to fall back to.
	ErrNoFallback = errors.New("startupmonitor: nothing to fall back to")
	// ErrRefused is a store's answer to an install of a refused revision.
	ErrRefused = errors.New("startupmonitor: the revision is refused until it is cleared")
	// ErrNewerState means that a later release wrote the store's records.
	ErrNewerState = errors.New("startupmonitor: the state is from a newer version")
)

// Store holds the revisions of one thing, such as a static pod or a binary, whose
// content is here called its manifest. Each method is one step under the installer's
// lock, and may be repeated after a crash or an error. The methods that take a [Live]
// change nothing and return [ErrSuperseded] unless it is still the live one.
type Store interface {
	// Live describes the live manifest.
	Live(ctx context.Context) (Live, error)
	// Record returns what SetRecord last stored, or the zero Record.
	Record(ctx context.Context, revision int) (Record, error)
	// SetRecord stores a revision's record durably.
	SetRecord(ctx context.Context, revision int, record Record) error
	// Promote makes the watched revision the last known good one, and puts that
	// verdict in its record if a save has not.
	Promote(ctx context.Context, watched Live) error
	// FallbackTarget returns the revision that would replace this one, or
	// [ErrNoFallback].
	FallbackTarget(ctx context.Context, revision int) (int, error)
	// FallBack makes the fallback target live, and returns the new Live. It also
	// goes ahead if there is no live manifest at all. If a fallback for the watched
	// revision is live already, it should return that and no error, so that a wrapper
	// whose own step failed after the change gets to repeat that step.
	FallBack(ctx context.Context, watched Live, reason, message string) (Live, error)
	// RemoveMonitor removes the monitor's own manifest, if there is one.
	RemoveMonitor(ctx context.Context, live Live) error
}

// Recoverer is an optional ability of a [Store]. Run calls Recover before its first
// check, unless it only reports or the live revision has failed already.
type Recoverer interface {
	// Recover finishes a change that a crash cut off, such as starting what is live.
	// It leaves the answer of Live as it is.
	Recover(ctx context.Context) error
}

// Live describes the live manifest. It is zero if that is missing or torn.
type Live struct {
	// Revision is 0 for a manifest from before the first revision.
	Revision int `json:"revision"`
	// Install is opaque, and tells one install of a revision from the next.
	Install string `json:"install,omitempty"`
	// UID is the manifest's, if it has one. A kubelet gives it to the pod, so a
	// [Checker] can tell a retry from the remains of the attempt before it.
	UID string `json:"uid,omitempty"`
	// Version is what the revision calls itself, such as a release's name or a hash,
	// if the store knows that. See [NewHTTPVersionChecker].
	Version string `json:"version,omitempty"`
	// FallbackFor is the failed revision that this one stands in for, or 0.
	FallbackFor int `json:"fallbackFor,omitempty"`
	// Reason and Message say why that revision failed.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// Record is what is remembered of a revision.
type Record struct {
	// Attempts counts those begun since the content was last promoted or cleared.
	Attempts int `json:"attempts"`
	// Failed is set by a failed attempt, and unset by a promotion.
	Failed bool `json:"failed"`
	// Refused is set when the attempts are used up.
	Refused bool `json:"refused"`

	// Install is the [Live.Install] of the latest attempt, and empty once that has
	// fallen back. The fields below describe the same attempt.
	Install string `json:"install,omitempty"`
	// Verdict is [OutcomePromoted], [OutcomeFellBack], [OutcomeRefused], or empty while undecided.
	Verdict  Outcome       `json:"verdict,omitempty"`
	Reason   string        `json:"reason,omitempty"`
	Message  string        `json:"message,omitempty"`
	Spent    time.Duration `json:"spent"`
	Timeline []Milestone   `json:"timeline,omitempty"`
	// Starts counts the watches of the attempt that are running or were cut off.
	Starts int `json:"starts,omitempty"`
}

// Milestone is one piece of progress.
type Milestone struct {
	Name string        `json:"name"`
	At   time.Duration `json:"at"` // when it was first seen, from the start of the attempt
}
