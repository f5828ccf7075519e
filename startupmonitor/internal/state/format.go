package state

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/podrig/podrig/startupmonitor"
)

// stateVersion is the format in docs/startupmonitor-state.md. These types are
// apart from startupmonitor's, so that no change there can alter it.
const stateVersion = 1

const (
	maxSpent    = 100 * 365 * 24 * time.Hour
	maxAttempts = 1 << 30
	// maxEntries limits the fields and list entries of the whole file. A revision has about 30.
	maxEntries = 500_000
)

type stateFile struct {
	Version   int           `json:"version"`
	Revisions []stateRecord `json:"revisions"`
}

type stateRecord struct {
	Revision int              `json:"revision"`
	Attempts int              `json:"attempts"`
	Failed   bool             `json:"failed,omitempty"`
	Refused  bool             `json:"refused,omitempty"`
	Install  string           `json:"install,omitempty"`
	Verdict  string           `json:"verdict,omitempty"`
	Reason   string           `json:"reason,omitempty"`
	Message  string           `json:"message,omitempty"`
	Spent    time.Duration    `json:"spentNanos"`
	Timeline []stateMilestone `json:"timeline,omitempty"`
	Starts   int              `json:"starts,omitempty"`
	Digest   string           `json:"prunedDigest,omitempty"`
}

type stateMilestone struct {
	Name string        `json:"name"`
	At   time.Duration `json:"atNanos"`
}

func (r stateRecord) validate() error {
	valid := r.Revision >= 0 && r.Revision <= MaxRevision && r.Attempts >= 0 && r.Attempts <= maxAttempts &&
		r.Starts >= 0 && r.Starts <= maxAttempts &&
		r.Spent >= 0 && r.Spent <= maxSpent && slices.Contains([]string{"", "Promoted", "FellBack", "Refused"}, r.Verdict)
	for _, m := range r.Timeline {
		valid = valid && m.At >= 0 && m.At <= maxSpent
	}
	if !valid {
		return fmt.Errorf("the record of revision %d has a value out of range", r.Revision)
	}
	return nil
}

func encodeState(all Records) ([]byte, error) {
	file := stateFile{Version: stateVersion, Revisions: []stateRecord{}}
	for _, revision := range slices.Sorted(maps.Keys(all)) {
		r := all[revision]
		out := stateRecord{
			Revision: revision, Attempts: r.Attempts, Failed: r.Failed, Refused: r.Refused, Install: r.Install,
			Verdict: string(r.Verdict), Reason: r.Reason, Message: r.Message, Spent: r.Spent, Starts: r.Starts, Digest: r.PrunedDigest,
		}
		for _, m := range r.Timeline {
			out.Timeline = append(out.Timeline, stateMilestone{m.Name, m.At})
		}
		if err := out.validate(); err != nil {
			return nil, err
		}
		file.Revisions = append(file.Revisions, out)
	}
	data, err := json.MarshalIndent(file, "", "  ")
	if countEntries(data) > maxEntries {
		return nil, fmt.Errorf("the state would have more than the limit of %d entries; prune the store", maxEntries)
	}
	return append(data, '\n'), err
}

func decodeState(data []byte) (Records, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	// The version alone first: a later format may give any other field a new type.
	var header struct {
		Version int64 `json:"version"`
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return nil, err
	}
	if header.Version > stateVersion {
		return nil, fmt.Errorf("found format %d, and this release reads %d: %w", header.Version, stateVersion, startupmonitor.ErrNewerState)
	}
	if header.Version < 1 {
		return nil, fmt.Errorf("found version %d; the first is 1", header.Version)
	}
	if countEntries(data) > maxEntries {
		return nil, fmt.Errorf("it has more than the limit of %d entries", maxEntries)
	}
	var file stateFile
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, err
	}
	all := Records{}
	for _, r := range file.Revisions {
		if err := r.validate(); err != nil {
			return nil, err
		}
		if _, twice := all[r.Revision]; twice {
			return nil, fmt.Errorf("revision %d has two records", r.Revision)
		}
		record := startupmonitor.Record{
			Attempts: r.Attempts, Failed: r.Failed, Refused: r.Refused, Install: r.Install,
			Verdict: startupmonitor.Outcome(r.Verdict), Reason: r.Reason, Message: r.Message, Spent: r.Spent, Starts: r.Starts,
		}
		for _, m := range r.Timeline {
			record.Timeline = append(record.Timeline, startupmonitor.Milestone{Name: m.Name, At: m.At})
		}
		all[r.Revision] = Entry{Record: record, PrunedDigest: r.Digest}
	}
	return all, nil
}

// countEntries counts the commas outside the strings of valid JSON. An entry as short
// as {} takes far more memory than text, so a limit on the file's size is not enough.
func countEntries(data []byte) (n int) {
	inString := false
	for i := 0; i < len(data); i++ {
		switch {
		case data[i] == '\\':
			i++
		case data[i] == '"':
			inString = !inString
		case data[i] == ',' && !inString:
			n++
		}
	}
	return n
}
