// Package state is what the stores share: the record of attempts, the rules that
// follow from it, and the folder of revisions that holds it.
package state

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/podrig/podrig/startupmonitor"
)

const (
	// MaxRevision is the most that OpenShift's API holds.
	MaxRevision = 1<<31 - 1
	// NoRevision stands for a last known good revision where there is none.
	NoRevision = -1
)

// ParseRevision accepts only what strconv.Itoa makes of a revision.
func ParseRevision(text string) (int, bool) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || n > MaxRevision || strconv.Itoa(n) != text {
		return 0, false
	}
	return n, true
}

// Entry is what the state file holds of one revision.
type Entry struct {
	startupmonitor.Record
	// PrunedDigest identifies the content of a failed revision that has been pruned.
	PrunedDigest string
}

// Records holds each revision's entry. Its methods are the stores' rules, and touch no file.
type Records map[int]Entry

// Newest returns the highest revision that has a record or that live names.
func (all Records) Newest(live startupmonitor.Live) int {
	newest := max(live.Revision, live.FallbackFor)
	for revision := range all {
		newest = max(newest, revision)
	}
	return newest
}

// HasFailed reports whether this very install has been judged and found bad.
func (all Records) HasFailed(live startupmonitor.Live) bool {
	record := all[live.Revision]
	return record.Install == live.Install && record.Failed && record.Verdict != ""
}

// Admit decides whether a revision may replace live. If not, the error is
// [startupmonitor.ErrRefused], with the revision that has to be cleared.
//
// Attempts belong to content: the revision takes over those of any that failed with
// the same content. sameContent tells which those are.
func (all Records) Admit(revision int, live startupmonitor.Live, sameContent func(other int) (bool, error)) (refused int, err error) {
	if live.FallbackFor != 0 { // a full disk may have left live the only trace of that failure
		replaced := all[live.FallbackFor]
		replaced.Failed = true
		all[live.FallbackFor] = replaced
	}
	entry := all[revision]
	switch {
	case entry.Refused:
		return revision, fmt.Errorf("revision %d: %w", revision, startupmonitor.ErrRefused)
	case entry.Verdict == startupmonitor.OutcomePromoted:
		return 0, nil
	}
	for _, other := range slices.Sorted(maps.Keys(all)) {
		twin := all[other]
		hasFailedAttempts := twin.Failed && twin.Attempts > 0
		if other == revision || !twin.Refused && !hasFailedAttempts {
			continue
		}
		same, err := sameContent(other)
		switch {
		case err != nil:
			return 0, err
		case same && twin.Refused:
			return other, fmt.Errorf("the content is that of revision %d: %w", other, startupmonitor.ErrRefused)
		case same:
			entry.Attempts += twin.Attempts
			entry.Failed = true
			twin.Attempts = 0
			all[revision], all[other] = entry, twin
		}
	}
	return 0, nil
}

// Clear lifts a revision's refusal and gives it a new budget, if it has a record.
func (all Records) Clear(revision int) (found bool) {
	entry, found := all[revision]
	if found {
		entry.Attempts = 0
		entry.Refused = false
		all[revision] = entry
	}
	return found
}

// Promote makes up for a verdict that a monitor could not save. Without it, the next
// monitor would watch the install again, and could fail the last known good revision.
func (all Records) Promote(live startupmonitor.Live) (changed bool) {
	record := all[live.Revision].Record
	if record.Install != live.Install {
		record = startupmonitor.Record{Attempts: record.Attempts, Refused: record.Refused, Install: live.Install}
	}
	if record.Verdict == startupmonitor.OutcomePromoted {
		return false
	}
	record.Verdict = startupmonitor.OutcomePromoted
	record.Failed = false
	record.Reason = ""
	record.Message = ""
	all[live.Revision] = Entry{Record: record}
	return true
}

// FallbackCandidates returns the revisions that may replace a failed one, best
// first: the last known good one, and then the earlier ones that are not known to
// have failed, newest first. If the last known good one is what failed, those that
// were promoted come before the rest. stored is oldest first.
func (all Records) FallbackCandidates(failed, good int, stored []int) []int {
	var first, rest []int
	if good != NoRevision && good != failed {
		first = append(first, good)
	}
	for _, revision := range slices.Backward(stored) {
		switch record := all[revision]; {
		case revision >= failed || record.Failed:
		case good == failed && record.Verdict == startupmonitor.OutcomePromoted:
			first = append(first, revision)
		default:
			rest = append(rest, revision)
		}
	}
	return append(first, rest...)
}
