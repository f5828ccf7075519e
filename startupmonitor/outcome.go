package startupmonitor

import "time"

// Outcome is how a watch ended.
type Outcome string

// The outcomes.
const (
	// OutcomePromoted: the revision is now the last known good one.
	OutcomePromoted Outcome = "Promoted"
	// OutcomeFellBack: it failed, and another is live in its place.
	OutcomeFellBack Outcome = "FellBack"
	// OutcomeSuperseded: another install or a hand edit is live, or the manifest of a
	// revision that passed has been removed. Nothing was touched.
	OutcomeSuperseded Outcome = "Superseded"
	// OutcomeRefused: its attempts were used up, so it was not watched. Another revision
	// is live in its place, if there is one.
	OutcomeRefused Outcome = "Refused"
	// OutcomeNoFallback: it failed and is still live, for want of another.
	OutcomeNoFallback Outcome = "NoFallback"
)

// The reasons that the monitor gives where the checker gave none.
const (
	ReasonNotReady        = "NotReady"
	ReasonHopeless        = "Hopeless"
	ReasonCheckFailed     = "CheckFailed"
	ReasonWrongRevision   = "WrongRevision"
	ReasonManifestMissing = "ManifestMissing"
	ReasonTooManyAttempts = "TooManyAttempts"
	ReasonTooManyStarts   = "TooManyStarts"
)

// Result is the report of a finished watch.
type Result struct {
	Outcome  Outcome `json:"outcome"`
	Revision int     `json:"revision"` // the one that was watched
	// LiveRevision is the one that is live now. With [Config.ReportOnly], it and
	// Outcome say what would have happened.
	LiveRevision int `json:"liveRevision"`
	Attempt      int `json:"attempt"` // counted from 1; 0 if none began
	// Reason and Message are from the last check.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Blind is true if the last check failed or timed out, so a fallback
	// does not show that the revision is bad. Reason is then [ReasonCheckFailed].
	Blind bool `json:"blind,omitempty"`
	// Spent is the attempt's length, over all restarts of the monitor. It leaves
	// out the time that [Config.BlindGrace] covered.
	Spent    time.Duration `json:"spent"`
	Timeline []Milestone   `json:"timeline,omitempty"`
	// StateErr is the last failure to read or save the revision's [Record].
	StateErr error `json:"-"`
}

// Snapshot is what a [Monitor] is waiting on. It is zero outside Run.
type Snapshot struct {
	Running  bool `json:"running"`
	Revision int  `json:"revision"`
	Attempt  int  `json:"attempt"`
	// Spent is as of the last check. It and Deadline count from the attempt's start.
	Spent    time.Duration `json:"spent"`
	Deadline time.Duration `json:"deadline"`
	// Ready is true while a stability window is open.
	Ready bool `json:"ready"`
	// Blind is true if the last check failed or timed out.
	Blind    bool        `json:"blind,omitempty"`
	Reason   string      `json:"reason,omitempty"`
	Message  string      `json:"message,omitempty"`
	Timeline []Milestone `json:"timeline,omitempty"`
}
