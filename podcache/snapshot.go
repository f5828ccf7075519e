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

// Snapshot reports what the cache holds and who waits on it.
func (c *Cache[K, V]) Snapshot() Snapshot {
	c.mu.Lock()
	snap := Snapshot{
		Values:    c.store.values,
		Records:   c.store.records.count,
		Confirmed: c.store.confirmed.Load().at,
	}
	for _, queue := range c.backlog {
		snap.Backlog += len(queue)
	}
	var keys []K
	for key, onKey := range c.waiters.byKey {
		keys = append(keys, key)
		snap.Waits = append(snap.Waits, WaitSnapshot{Waiters: onKey.Len(), NewerThan: c.waiters.first(key).t})
	}
	c.mu.Unlock()

	for i, key := range keys {
		snap.Waits[i].Key = fmt.Sprint(key)
	}
	slices.SortFunc(snap.Waits, func(a, b WaitSnapshot) int { return cmp.Compare(a.Key, b.Key) })
	return snap
}

// Snapshot reports what the refresher is waiting on, stuck loads included.
func (r *Refresher[K, V]) Snapshot() RefresherSnapshot {
	r.cache.mu.Lock()
	snap := RefresherSnapshot{
		Running:         r.running.Load(),
		Synced:          r.loader.firstBatch.isDone(),
		Period:          r.period,
		RefreshingSince: r.refreshingSince,
	}
	changedFailure := r.failure
	now := r.cache.clock.Now()
	var jobs []job[K]
	for j := range r.loader.all.All() {
		jobs = append(jobs, *j)
	}
	r.cache.mu.Unlock()

	snap.Error = changedFailure.text()
	for _, j := range jobs {
		snap.Loads = append(snap.Loads, j.snapshot(now, r.cfg.SlowAfter))
	}
	slices.SortFunc(snap.Loads, func(a, b LoadSnapshot) int { return cmp.Compare(a.Key, b.Key) })
	return snap
}

// OldestCall is the age of the call of the Source that has been running longest, or zero.
func (r *Refresher[K, V]) OldestCall() time.Duration {
	r.cache.mu.Lock()
	defer r.cache.mu.Unlock()
	began := r.refreshingSince
	for j := range r.loader.all.All() {
		if j.inFlight() {
			began = earlier(began, j.started)
		}
	}
	if began.IsZero() {
		return 0
	}
	return r.cache.clock.Since(began)
}

// snapshot formats the key and the error, so call it on a copy, with no lock held.
func (j *job[K]) snapshot(now time.Time, slowAfter time.Duration) LoadSnapshot {
	snap := LoadSnapshot{Key: fmt.Sprint(j.key), State: j.state, Failures: j.failure.count, Error: j.failure.text()}
	if j.state == LoadBackoff {
		snap.RetryAt = j.failure.retryAt
	}
	if j.inFlight() {
		snap.Started = j.started
	}
	if j.state == LoadRunning && now.Sub(j.started) >= slowAfter { // the timer has yet to fire
		snap.State = LoadStuck
	}
	return snap
}
