package pleg

import (
	"time"

	"github.com/podrig/podrig/podcache"
)

// Snapshot is the state of a Generator.
type Snapshot struct {
	// Unhealthy is the error of Healthy, if any.
	Unhealthy string `json:"unhealthy,omitempty"`
	// LastRelist is when List last succeeded.
	LastRelist  time.Time   `json:"lastRelist,omitzero"`
	Stream      StreamState `json:"stream"`
	StreamError string      `json:"streamError,omitempty"` // why it is down
	// Stuck lists the pods whose inspect has run for SlowAfter, sorted.
	Stuck []PodID `json:"stuck,omitempty"`
	// Unread counts each subscription's unread events, oldest subscription first.
	Unread []int `json:"unread,omitempty"`
	// Cache counts the pods, and shows the blocked calls of GetNewerThan.
	Cache podcache.Snapshot `json:"cache"`
	// Refresher shows the list and the inspects that are in progress or due.
	Refresher podcache.RefresherSnapshot `json:"refresher"`
}

// OldestCall is the age of the list or inspect that has been running longest, or zero.
func (g *Generator) OldestCall() time.Duration { return g.refresher.OldestCall() }

// Snapshot reports what the generator is waiting on.
func (g *Generator) Snapshot() Snapshot {
	snap := Snapshot{Cache: g.cache.Snapshot(), Refresher: g.refresher.Snapshot(), Unread: g.events.unread()}
	for _, load := range snap.Refresher.Loads {
		if load.State == podcache.LoadStuck {
			snap.Stuck = append(snap.Stuck, PodID(load.Key))
		}
	}
	if err := g.Healthy(); err != nil {
		snap.Unhealthy = err.Error()
	}

	g.mu.Lock()
	if g.health.listed {
		snap.LastRelist = g.health.since
	}
	snap.Stream = g.stream
	streamErr := g.streamErr
	g.mu.Unlock()

	if streamErr != nil {
		snap.StreamError = streamErr.Error()
	}
	return snap
}
