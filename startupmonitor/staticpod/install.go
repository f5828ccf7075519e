package staticpod

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/internal/disk"
	"github.com/podrig/podrig/startupmonitor/internal/state"
)

// Install stores a manifest as the next revision and makes it live, with its
// revision label and a new UID.
//
// A manifest that equals the newest revision is that revision again. While it is
// live nothing changes, so that a monitor can finish its watch. Once it has fallen
// back, or failed with nothing to fall back to, this is a retry. If that is
// refused, the error is [startupmonitor.ErrRefused] and comes with the revision.
// So it does for the manifest of any earlier revision that is refused.
//
// A live manifest that was never stored is stored first, byte for byte, so that there
// is something to fall back to. It is revision 0 if it has no label, or if the codec
// cannot read it. The fallback is written out too, in case the disk is full by then.
func (s *Store) Install(ctx context.Context, manifest []byte) (revision int, err error) {
	err = s.locked(ctx, "install", func() (err error) {
		revision, err = s.install(0, manifest)
		return err
	})
	return revision, err
}

// InstallAs is [Store.Install] for callers that number revisions themselves,
// from 1 up. It is an error if the revision is stored with other content, and
// [startupmonitor.ErrRefused] if it is new and has the content of a refused one.
func (s *Store) InstallAs(ctx context.Context, revision int, manifest []byte) error {
	if revision < 1 || revision > state.MaxRevision {
		return fmt.Errorf("staticpod: install: revision %d is not between 1 and %d", revision, state.MaxRevision)
	}
	return s.locked(ctx, "install", func() error {
		_, err := s.install(revision, manifest)
		return err
	})
}

// install numbers the revision itself if it is given 0.
func (s *Store) install(revision int, template []byte) (int, error) {
	manifest, err := s.expand(template, revision)
	if err != nil {
		return 0, err
	}
	if err := s.checkRoundTrip(manifest); err != nil {
		return 0, err
	}
	all, err := s.state.Read()
	if err != nil {
		return 0, err
	}
	live, liveData, err := s.readLive()
	if err != nil {
		return 0, err
	}
	if err := s.adopt(live, liveData); err != nil {
		return 0, fmt.Errorf("keep the live manifest: %w", err)
	}

	// A caller's new number may stand for new files beside the same template.
	// So only the store's own numbering looks through the placeholders.
	matches := func(_ int, stored []byte) bool { return s.same(stored, manifest) }
	if revision == 0 {
		matches = func(revision int, stored []byte) bool {
			expanded, err := s.expand(template, revision)
			return err == nil && s.same(stored, expanded)
		}
		if revision, err = s.number(all.Newest(live), matches); err != nil {
			return 0, err
		}
		if manifest, err = s.expand(template, revision); err != nil {
			return 0, err
		}
	}

	inPlace := live.Revision == revision && live.FallbackFor == 0 && s.same(liveData, manifest)
	if inPlace && all.HasFailed(live) {
		// A fallback that was cut off comes before any retry.
		_, _, err := s.findFallback(revision)
		if ignoreNoFallback(err) != nil {
			return 0, err
		}
		inPlace = err == nil
	}
	if inPlace {
		return revision, s.finishInstall(revision, manifest)
	}
	if refused, err := s.checkRefused(revision, all, matches); err != nil {
		return refused, err
	}
	if err := s.storeNew(revision, manifest); err != nil {
		return 0, err
	}
	if err := s.state.RecordFallback(all, live); err != nil {
		return 0, err
	}
	return revision, s.makeLive(revision, manifest)
}

// matcher reports whether a stored revision holds what is being installed.
type matcher func(revision int, stored []byte) bool

// number returns the newest revision if that matches, or else the next.
func (s *Store) number(newest int, matches matcher) (int, error) {
	revisions, err := s.listRevisions()
	if err != nil {
		return 0, err
	}
	for _, revision := range slices.Backward(revisions) {
		if revision < newest {
			break
		}
		stored, err := s.readStored(revision)
		if err != nil {
			return 0, err
		}
		if stored == nil {
			continue // a folder that still waits for its manifest
		}
		if revision > 0 && matches(revision, stored) {
			return revision, nil
		}
		newest = revision
	}
	if newest >= state.MaxRevision {
		return 0, errors.New("the revision numbers are used up")
	}
	return newest + 1, nil
}

// checkRefused returns ErrRefused with the revision that has to be cleared.
func (s *Store) checkRefused(revision int, all state.Records, matches matcher) (int, error) {
	if all[revision].Refused {
		return revision, fmt.Errorf("revision %d: %w", revision, startupmonitor.ErrRefused)
	}
	if stored, err := s.readStored(revision); stored != nil || err != nil {
		return 0, err // it has a record of its own
	}
	for _, refused := range all.Refused() {
		stored, err := s.readStored(refused)
		if err != nil {
			return 0, err
		}
		if stored != nil && matches(refused, stored) {
			return refused, fmt.Errorf("the manifest is that of revision %d: %w", refused, startupmonitor.ErrRefused)
		}
	}
	return 0, nil
}

// finishInstall makes durable what an install that was cut off had made live.
func (s *Store) finishInstall(revision int, manifest []byte) error {
	if err := s.storeNew(revision, manifest); err != nil {
		return err
	}
	if err := disk.MkdirAll(s.fs, s.layout.ManifestsDir); err != nil {
		return err
	}
	return s.fs.Sync(s.layout.ManifestsDir)
}

func (s *Store) makeLive(revision int, manifest []byte) error {
	if err := disk.MkdirAll(s.fs, s.layout.ManifestsDir); err != nil {
		return err
	}
	if err := s.prepareFallback(revision); err != nil {
		return fmt.Errorf("prepare the fallback: %w", err)
	}
	data, err := s.stamp(manifest, revision, newUID(), nil)
	if err != nil {
		return err
	}
	if err := s.writeLive(data); err != nil {
		return err
	}
	s.removePrepared(revision)
	s.noteStarted()
	return nil
}

// writeLive first drops the copy of the started manifest, so that it is never stale.
func (s *Store) writeLive(data []byte) error {
	if err := s.fs.RemoveAll(s.layout.startedPath()); err != nil {
		s.cfg.Logger.Warn("cannot remove the copy of the started manifest", "err", err)
	}
	return disk.WriteFile(s.fs, s.layout.LivePath(), data)
}
