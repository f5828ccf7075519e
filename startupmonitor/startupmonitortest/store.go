package startupmonitortest

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/internal/state"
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
	records   state.Records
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
		s.records = state.Records{}
		s.manifests = map[int]string{}
	}
	return f()
}

// Install is as [staticpod.Store.Install].
func (s *Store) Install(ctx context.Context, manifest []byte) (revision int, err error) {
	err = s.locked(ctx, func() error {
		revision = s.newest
		if revision == 0 || s.manifests[revision] != string(manifest) {
			revision++
		}
		_, noFallback := s.targetLocked(revision)
		retry := s.records.HasFailed(s.live) && noFallback != nil
		if s.live.Revision == revision && !retry {
			return nil
		}
		records := maps.Clone(s.records) // a refusal changes nothing
		refused, err := records.Admit(revision, s.live, func(other int) (bool, error) {
			return s.manifests[other] == string(manifest), nil
		})
		if err != nil {
			revision = refused
			return err
		}
		s.records = records
		s.newest = revision
		s.manifests[revision] = string(manifest)
		s.setLiveLocked(startupmonitor.Live{Revision: revision})
		s.monitor = true
		return nil
	})
	return revision, err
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
		s.records.Clear(revision)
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
		record = s.records[revision].Record
		record.Timeline = slices.Clone(record.Timeline)
		return nil
	})
	return record, err
}

// SetRecord implements [startupmonitor.Store].
func (s *Store) SetRecord(ctx context.Context, revision int, record startupmonitor.Record) error {
	return s.locked(ctx, func() error {
		record.Timeline = slices.Clone(record.Timeline)
		s.records[revision] = state.Entry{Record: record}
		return nil
	})
}

// Promote implements [startupmonitor.Store].
func (s *Store) Promote(ctx context.Context, watched startupmonitor.Live) error {
	return s.locked(ctx, func() error {
		if watched != s.live || s.newest == 0 {
			return startupmonitor.ErrSuperseded
		}
		s.records.Promote(watched)
		s.good = watched.Revision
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
	candidates := s.records.FallbackCandidates(failed, cmp.Or(s.good, state.NoRevision), s.revisionsLocked())
	if len(candidates) > 0 {
		return candidates[0], nil
	}
	return 0, startupmonitor.ErrNoFallback
}

func (s *Store) revisionsLocked() []int { return slices.Sorted(maps.Keys(s.manifests)) }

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
	return staticpod.Snapshot{Live: s.live, LastKnownGood: cmp.Or(s.good, state.NoRevision), Revisions: s.revisionsLocked(), Records: len(s.records)}
}
