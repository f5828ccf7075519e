package podcache

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Snapshot is the state of a Cache. Keys are formatted as by fmt.Sprint.
type Snapshot struct {
	Values int `json:"values"`
	// Records counts the keys held: values, tombstones and invalid keys.
	Records int `json:"records"`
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

// Snapshot reports what the cache holds and who waits on it.
func (c *Cache[K, V]) Snapshot() Snapshot {
	c.mu.Lock()
	snap := Snapshot{Values: c.values, Records: c.entries.live, Confirmed: c.confirmed.Load().at}
	var keys []K
	for key, waiters := range c.waitersOf.All() {
		keys = append(keys, key)
		snap.Waits = append(snap.Waits, WaitSnapshot{Waiters: waiters.Len(), NewerThan: c.firstWaiter(key).t})
	}
	c.mu.Unlock()
	for i, key := range keys { // a String method is user code
		snap.Waits[i].Key = fmt.Sprint(key)
	}
	slices.SortFunc(snap.Waits, func(a, b WaitSnapshot) int { return cmp.Compare(a.Key, b.Key) })
	return snap
}

// Snapshot reports what the refresher is waiting on, stuck loads included.
func (r *Refresher[K, V]) Snapshot() RefresherSnapshot {
	r.mu.Lock()
	snap := RefresherSnapshot{Running: r.running, Synced: r.isSynced(), Period: r.cfg.Period, RefreshingSince: r.refreshing}
	lastErr, now := r.lastErr, r.cache.clock.Now()
	var keys []K
	var errs []error
	for j := range r.allJobs() {
		keys, errs = append(keys, j.key), append(errs, j.lastErr)
		snap.Loads = append(snap.Loads, j.snapshot(now, r.cfg.SlowAfter))
	}
	r.mu.Unlock()
	snap.Error = errorText(lastErr)
	for i, key := range keys {
		snap.Loads[i].Key, snap.Loads[i].Error = fmt.Sprint(key), errorText(errs[i])
	}
	slices.SortFunc(snap.Loads, func(a, b LoadSnapshot) int { return cmp.Compare(a.Key, b.Key) })
	return snap
}

func (j *job[K]) snapshot(now time.Time, slowAfter time.Duration) LoadSnapshot {
	snap := LoadSnapshot{State: LoadScheduled, Failures: j.failures}
	switch {
	case j.load != nil:
		snap.State, snap.Started = LoadRunning, j.load.stamp.at
		if now.Sub(snap.Started) >= slowAfter {
			snap.State = LoadStuck
		}
	case j.lane != nil:
		snap.State = LoadQueued
	case j.failures > 0:
		snap.State, snap.RetryAt = LoadBackoff, j.retryAt
	}
	return snap
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
