package eviction

import (
	"errors"
	"fmt"
	"math"
	"time"
)

const (
	stallWindow = 10 * time.Second // MemoryStall is a share of this, like the kernel's avg10
	stallPeriod = time.Second      // between two readings of the counters
	// minStall is the share of a period below which a stall is not worth measuring the pods.
	minStall = 0.01
)

var errNoStall = fmt.Errorf("eviction: %s has a threshold, but the Observer reports no stall: "+
	"it needs cgroup v2 and a kernel with PSI (CONFIG_PSI, and psi=1 where that is off by default): %w", MemoryStall, errors.ErrUnsupported)

// stallMeter works out MemoryStall from the kernel's counters. It has no clock and no lock.
//
// A node's counter alone misleads in two ways. It includes a pod that thrashes against its
// own limit, and after an eviction it includes the survivors that read their pages back into
// free memory. No eviction helps either. So a stall counts only while the node is hitting a
// limit of its own, and without the part of the pods that are hitting theirs.
type stallMeter struct {
	last      stallCounters // the latest; its time is zero before the first
	shortAt   time.Time     // when the node was last seen to hit its limit
	stalledAt time.Time     // when it was last seen to stall for more than minStall
	// history has the readings that span the window, the oldest first, with the pods'
	// counters. It is empty while the node is not both short and stalled.
	history []stallCounters
	// share is that of the window up to shortAt. What came later may be the recovery from a
	// shortage that has ended, as when the pod that held the memory exits by itself.
	share float64
}

type stallCounters struct {
	at   time.Time
	node Stall
	pods map[string]Stall
}

// observe takes in the node's counters, at most once in a stallPeriod. It calls
// measure for those of the pods if it needs them.
func (m *stallMeter) observe(now time.Time, node Stall, measure func() map[string]Usage) {
	previous := m.last
	elapsed := now.Sub(previous.at)
	if previous.at.IsZero() || elapsed < 0 || node.Total < previous.node.Total {
		// There is nothing to compare with, or the clock or the counter was set back.
		*m = stallMeter{last: stallCounters{at: now, node: node}}
		return
	}
	if elapsed < stallPeriod {
		return
	}
	m.last = stallCounters{at: now, node: node}
	short := node.LimitHits > previous.node.LimitHits
	if short {
		m.shortAt = now
	}
	if float64(node.Total-previous.node.Total) > minStall*float64(elapsed) {
		m.stalledAt = now
	}
	if now.Sub(m.shortAt) >= stallWindow || now.Sub(m.stalledAt) >= stallWindow {
		m.history = nil
		m.share = 0
		return
	}

	pods := map[string]Stall{}
	for id, usage := range measure() {
		pods[id] = usage.Stall
	}
	m.history = append(m.history, stallCounters{at: now, node: node, pods: pods})
	for len(m.history) > 1 && now.Sub(m.history[1].at) >= stallWindow {
		m.history = m.history[1:]
	}
	if short {
		m.share = m.shareOfHistory()
	}
}

// addTo adds MemoryStall to signals. Available is the part of the window without a stall.
func (m *stallMeter) addTo(signals map[Signal]Reading) map[Signal]Reading {
	if signals == nil {
		signals = map[Signal]Reading{}
	}
	window := stallWindow.Microseconds()
	signals[MemoryStall] = Reading{Available: window - int64(math.Round(m.share*float64(window))), Capacity: window}
	return signals
}

func (m *stallMeter) shareOfHistory() float64 {
	first, last := m.history[0], m.history[len(m.history)-1]
	node := last.node.Total - first.node.Total
	limited, others := m.podStalls()
	// Pods can stall at the same time, so what is left after the limited ones can be less
	// than what the others waited. It can be more too: not every process is in a pod.
	stalled := min(node, max(node-limited, others))
	// A history that is shorter than the window counts as calm before it began.
	return min(float64(stalled)/float64(max(last.at.Sub(first.at), stallWindow)), 1)
}

// podStalls sums up the history, for the pods that hit their own limit in it and for the others.
func (m *stallMeter) podStalls() (limited, others time.Duration) {
	previous := map[string]Stall{}
	waited := map[string]time.Duration{}
	hitLimit := map[string]bool{}
	for _, counters := range m.history {
		for id, now := range counters.pods {
			if before, ok := previous[id]; ok {
				waited[id] += max(now.Total-before.Total, 0)
				hitLimit[id] = hitLimit[id] || now.LimitHits > before.LimitHits
			}
			previous[id] = now
		}
	}
	for id, d := range waited {
		if hitLimit[id] {
			limited += d
		} else {
			others += d
		}
	}
	return limited, others
}
