package startupmonitor

import "time"

// Result is how a watch ended.
type Result string

// The results.
const (
	// Promoted: the revision is now the last known good one.
	Promoted Result = "Promoted"
	// FellBack: it failed, and another is live in its place.
	FellBack Result = "FellBack"
	// Superseded: another install is live, and nothing was touched.
	Superseded Result = "Superseded"
	// Refused: its attempts were used up, so it was not watched. Another revision
	// is live in its place, if there is one.
	Refused Result = "Refused"
	// NoFallback: it failed and is still live, for want of another.
	NoFallback Result = "NoFallback"
)

// The reasons that the monitor gives where the checker gave none.
const (
	ReasonNotReady        = "NotReady"
	ReasonHopeless        = "Hopeless"
	ReasonCheckFailed     = "CheckFailed"
	ReasonWrongRevision   = "WrongRevision"
	ReasonManifestMissing = "ManifestMissing"
	ReasonTooManyAttempts = "TooManyAttempts"
)

// Outcome is the report of a finished watch.
type Outcome struct {
	Result   Result
	Revision int // the one that was watched
	// LiveRevision is the one that is live now. With [Config.ReportOnly], it and
	// Result say what would have happened.
	LiveRevision int
	Attempt      int // counted from 1; 0 if none began
	// Reason and Message are from the last check.
	Reason, Message string
	// Spent is the attempt's length, over all restarts of the monitor.
	Spent    time.Duration
	Timeline []Milestone
	// StateErr is the last failure to read or save the revision's [Record].
	StateErr error `json:"-"`
}

// Snapshot is what a [Monitor] is waiting on. It is zero outside Run.
type Snapshot struct {
	Running  bool
	Revision int
	Attempt  int
	// Spent is as of the last check. It and Deadline count from the attempt's start.
	Spent, Deadline time.Duration
	// Ready is true while a stability window is open.
	Ready           bool
	Reason, Message string
	Timeline        []Milestone
}
