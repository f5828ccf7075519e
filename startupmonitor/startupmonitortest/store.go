package startupmonitortest

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/staticpod"
)

// Store is a [staticpod.Installer] in memory. Its zero value is an empty store,
// and it is safe for concurrent use. Manifests are opaque, and equal only if
// their bytes are.
type Store struct {
	mu        sync.Mutex // guards all below
	newest    int
	manifests map[int]string
	good      int
	installs  int
	live      startupmonitor.Live
	records   map[int]startupmonitor.Record
	monitor   bool
}

var _ staticpod.Installer = (*Store)(nil)

func (s *Store) locked(ctx context.Context, f func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.records == nil {
		s.records = map[int]startupmonitor.Record{}
		s.manifests = map[int]string{}
	}
	return f()
}

// Install is as [staticpod.Store.Install].
func (s *Store) Install(ctx context.Context, manifest []byte) (revision int, err error) {
	err = s.locked(ctx, func() error {
		if s.newest == 0 || s.manifests[s.newest] != string(manifest) {
			for revision = 1; revision <= s.newest; revision++ {
				if s.records[revision].Refused && s.manifests[revision] == string(manifest) {
					return refusal(revision)
				}
			}
			s.newest++
			s.manifests[s.newest] = string(manifest)
		}
		revision = s.newest
		record := s.records[revision]
		_, noFallback := s.targetLocked(revision)
		failed := record.Install == s.live.Install && record.Failed && record.Verdict != ""
		if s.live.Revision == revision && (!failed || noFallback == nil) {
			return nil
		}
		if record.Refused {
			return refusal(revision)
		}
		if n := s.live.FallbackFor; n != 0 {
			replaced := s.records[n]
			replaced.Failed = true
			s.records[n] = replaced
		}
		s.setLiveLocked(startupmonitor.Live{Revision: revision})
		s.monitor = true
		return nil
	})
	return revision, err
}

func refusal(revision int) error {
	return fmt.Errorf("startupmonitortest: revision %d: %w", revision, startupmonitor.ErrRefused)
}

func (s *Store) setLiveLocked(live startupmonitor.Live) {
	s.installs++
	live.Install = strconv.Itoa(s.installs)
	live.UID = "uid-" + live.Install
	s.live = live
}

// Clear is as [staticpod.Store.Clear].
func (s *Store) Clear(ctx context.Context, revision int) error {
	return s.locked(ctx, func() error {
		if record, ok := s.records[revision]; ok {
			record.Attempts = 0
			record.Refused = false
			s.records[revision] = record
		}
		return nil
	})
}

// Live implements [startupmonitor.Store].
func (s *Store) Live(ctx context.Context) (live startupmonitor.Live, err error) {
	err = s.locked(ctx, func() error {
		live = s.live
		return nil
	})
	return live, err
}

// Record implements [startupmonitor.Store].
func (s *Store) Record(ctx context.Context, revision int) (record startupmonitor.Record, err error) {
	err = s.locked(ctx, func() error {
		record = s.records[revision]
		record.Timeline = slices.Clone(record.Timeline)
		return nil
	})
	return record, err
}

// SetRecord implements [startupmonitor.Store].
func (s *Store) SetRecord(ctx context.Context, revision int, record startupmonitor.Record) error {
	return s.locked(ctx, func() error {
		record.Timeline = slices.Clone(record.Timeline)
		s.records[revision] = record
		return nil
	})
}

// Promote implements [startupmonitor.Store].
func (s *Store) Promote(ctx context.Context, watched startupmonitor.Live) error {
	return s.locked(ctx, func() error {
		if watched != s.live || s.newest == 0 {
			return startupmonitor.ErrSuperseded
		}
		record := s.records[watched.Revision]
		if record.Install != watched.Install {
			record = startupmonitor.Record{Attempts: record.Attempts, Refused: record.Refused, Install: watched.Install}
		}
		if record.Verdict != startupmonitor.OutcomePromoted {
			record.Verdict = startupmonitor.OutcomePromoted
			record.Failed = false
			record.Reason = ""
			record.Message = ""
		}
		s.good = watched.Revision
		s.records[watched.Revision] = record
		return nil
	})
}

// FallbackTarget implements [startupmonitor.Store].
func (s *Store) FallbackTarget(ctx context.Context, revision int) (target int, err error) {
	err = s.locked(ctx, func() (err error) {
		target, err = s.targetLocked(revision)
		return err
	})
	return target, err
}

func (s *Store) targetLocked(failed int) (int, error) {
	if s.good != 0 && s.good != failed {
		return s.good, nil
	}
	for revision := failed - 1; revision > 0 && s.good == failed; revision-- {
		if r := s.records[revision]; r.Verdict == startupmonitor.OutcomePromoted && !r.Failed {
			return revision, nil
		}
	}
	for revision := min(failed-1, s.newest); revision > 0; revision-- {
		if !s.records[revision].Failed {
			return revision, nil
		}
	}
	return 0, startupmonitor.ErrNoFallback
}

// FallBack implements [startupmonitor.Store].
func (s *Store) FallBack(ctx context.Context, watched startupmonitor.Live, reason, message string) (live startupmonitor.Live, err error) {
	err = s.locked(ctx, func() error {
		if s.live.FallbackFor != 0 && s.live.FallbackFor == watched.Revision {
			live = s.live
			return nil
		}
		if watched != s.live && s.newest != 0 {
			return startupmonitor.ErrSuperseded
		}
		target, err := s.targetLocked(watched.Revision)
		if err != nil {
			return err
		}
		s.setLiveLocked(startupmonitor.Live{Revision: target, FallbackFor: watched.Revision, Reason: reason, Message: message})
		live = s.live
		return nil
	})
	return live, err
}

// RemoveMonitor implements [startupmonitor.Store].
func (s *Store) RemoveMonitor(ctx context.Context, live startupmonitor.Live) error {
	return s.locked(ctx, func() error {
		if live != s.live {
			return startupmonitor.ErrSuperseded
		}
		s.monitor = false
		return nil
	})
}

// HasMonitor reports whether the last install still awaits its RemoveMonitor.
func (s *Store) HasMonitor() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.monitor
}

// Snapshot is as [staticpod.Store.Snapshot].
func (s *Store) Snapshot() staticpod.Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := staticpod.Snapshot{Live: s.live, LastKnownGood: -1, Records: len(s.records)}
	if s.good != 0 {
		now.LastKnownGood = s.good
	}
	for revision := 1; revision <= s.newest; revision++ {
		now.Revisions = append(now.Revisions, revision)
	}
	return now
}
