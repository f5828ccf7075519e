package evictiontest

import (
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/conf"
)

// Thrashing is a pod that keeps reading the same files, and stalls while they do not
// fit in memory. The zero value is a pod that does not.
type Thrashing struct {
	// Share is the part of the time for which it then stalls, from 0 to 1.
	Share float64
	// Cache is the page cache that it needs, in bytes. While memory.available is less,
	// it stalls and the node hits its limit.
	Cache int64
	// OwnLimit makes it stall against its own memory limit, whatever the node has.
	OwnLimit bool
	// Recovery is how long it stalls on once there is room, as it reads its files back.
	Recovery time.Duration
}

// thrasher is a pod's Thrashing, and what has come of it.
type thrasher struct {
	Thrashing
	counters eviction.Stall
	starved  time.Time // when it last lacked its cache
}

// SetThrashing changes how a pod stalls from now on, and reports whether the pod is there.
// The node stalls as much as its worst pod. It reports that only if its field PSI is set.
func (n *Node) SetThrashing(id string, t Thrashing) bool {
	n.lockAndCountStalls()
	defer n.mu.Unlock()
	r := n.pods[id]
	if r != nil {
		r.thrasher = thrasher{Thrashing: t, counters: r.thrasher.counters}
	}
	return r != nil
}

// lockAndCountStalls takes mu, and brings the stall counters up to date. Whatever changes or
// reads the node's memory uses it, so that nothing has changed since they were last counted.
func (n *Node) lockAndCountStalls() {
	n.mu.Lock()
	if !n.PSI {
		return
	}
	from, now := n.countedAt, conf.Clock(n.Clock).Now()
	n.countedAt = now
	if from.IsZero() || !now.After(from) {
		return
	}
	available := n.readingLocked(eviction.MemoryAvailable).Available
	var worst time.Duration
	for _, r := range n.pods {
		t := &r.thrasher
		if t.OwnLimit {
			t.counters.LimitHits++
			t.starved = now
		} else if available < t.Cache {
			n.stall.LimitHits++
			t.starved = now
		}
		stalling := min(max(t.starved.Add(t.Recovery).Sub(from), 0), now.Sub(from))
		stalled := time.Duration(t.Share * float64(stalling))
		t.counters.Total += stalled
		worst = max(worst, stalled)
	}
	n.stall.Total += worst
}
