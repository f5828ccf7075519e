// Package state is the record of attempts that the stores share: its file, and
// the rules that follow from it.
package state

import (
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

// Records holds each revision's record. Its methods take the stored revisions
// oldest first.
type Records map[int]startupmonitor.Record

// Newest returns the highest revision that has a record or that live names.
func (all Records) Newest(live startupmonitor.Live) int {
	newest := max(live.Revision, live.FallbackFor)
	for revision := range all {
		newest = max(newest, revision)
	}
	return newest
}

// Refused returns the refused revisions, oldest first.
func (all Records) Refused() []int {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(revision int) bool { return !all[revision].Refused })
}

// HasFailed reports whether this very install has been judged and found bad.
func (all Records) HasFailed(live startupmonitor.Live) bool {
	record := all[live.Revision]
	return record.Install == live.Install && record.Failed && record.Verdict != ""
}

// FallbackCandidates returns the revisions that may replace a failed one, best
// first: the last known good one, and then the earlier ones that are not known to
// have failed, newest first. If the last known good one is what failed, those that
// were promoted come before the rest.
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
