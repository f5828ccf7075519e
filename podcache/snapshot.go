package podcache

import "time"

// Snapshot is the state of a Cache. Keys are formatted as by fmt.Sprint.
type Snapshot struct {
	Values int `json:"values"`
	// Records counts the keys held: values, tombstones and invalid keys.
	Records int `json:"records"`
	// Backlog counts the changes that wait for a call of OnStore to return.
	Backlog int `json:"backlog,omitempty"`
	// Confirmed is when the read of the latest UpdateTime began.
	Confirmed time.Time      `json:"confirmed,omitzero"`
	Waits     []WaitSnapshot `json:"waits,omitempty"` // sorted by key
}

// WaitSnapshot is the blocked calls of GetNewerThan on one key.
type WaitSnapshot struct {
	Key       string    `json:"key"`
	Waiters   int       `json:"waiters"`
	NewerThan time.Time `json:"newerThan"` // the earliest of their times
}

// RefresherSnapshot is the state of a Refresher.
type RefresherSnapshot struct {
	Running bool          `json:"running"`
	Synced  bool          `json:"synced"` // see WaitForSync
	Period  time.Duration `json:"period"`
	// RefreshingSince is when the Changed in progress began.
	RefreshingSince time.Time `json:"refreshingSince,omitzero"`
	// Error is that of the latest Changed, if it failed.
	Error string `json:"error,omitempty"`
	// Loads has every per-key record of the Refresher, sorted by key.
	Loads []LoadSnapshot `json:"loads,omitempty"`
}

// LoadState says how far the load of a key has come.
type LoadState string

// The states of a load.
const (
	LoadScheduled LoadState = "scheduled" // for a waiter's time, or the next Run or Step
	LoadBackoff   LoadState = "backoff"
	LoadQueued    LoadState = "queued"
	LoadRunning   LoadState = "running"
	LoadStuck     LoadState = "stuck" // running for SlowAfter or longer
)

// LoadSnapshot is a key that is being loaded, or is to be.
type LoadSnapshot struct {
	Key      string    `json:"key"`
	State    LoadState `json:"state"`
	Started  time.Time `json:"started,omitzero"`   // if running or stuck
	RetryAt  time.Time `json:"retryAt,omitzero"`   // if in backoff
	Failures int       `json:"failures,omitempty"` // in a row
	Error    string    `json:"error,omitempty"`    // the latest of them
}
