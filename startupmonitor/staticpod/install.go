package staticpod

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/podrig/podrig/startupmonitor"
)

// Install stores a manifest as the next revision and makes it live, with its
// revision label and a new UID.
//
// A manifest that equals the newest revision is that revision again. While it is
// live nothing changes, so that a monitor can finish its watch. Once it has fallen
// back, or failed with nothing to fall back to, this is a retry. If that is
// refused, the error is [startupmonitor.ErrRefused] and comes with the revision.
//
// A live manifest that was never stored is stored first, byte for byte and as
// revision 0 if it has no label, so that there is something to fall back to.
func (s *Store) Install(ctx context.Context, manifest []byte) (revision int, err error) {
	err = s.locked(ctx, "install", func() (err error) {
		revision, err = s.install(0, manifest)
		return err
	})
	return revision, err
}

// InstallAs is [Store.Install] for callers that number revisions themselves,
// from 1 up. It is an error if the revision is stored with other content.
func (s *Store) InstallAs(ctx context.Context, revision int, manifest []byte) error {
	if revision < 1 || revision > maxRevision {
		return fmt.Errorf("staticpod: install: revision %d is not between 1 and %d", revision, maxRevision)
	}
	return s.locked(ctx, "install", func() error {
		_, err := s.install(revision, manifest)
		return err
	})
}

func (s *Store) install(revision int, manifest []byte) (int, error) {
	if _, err := s.stamp(manifest, revision, "", nil); err != nil {
		return 0, err
	}
	all, err := s.readState()
	if err != nil {
		return 0, err
	}
	live, liveData, err := s.readLive()
	if err != nil {
		return 0, err
	}
	if err := s.preserve(live, liveData); err != nil {
		return 0, fmt.Errorf("keep the live manifest: %w", err)
	}
	if revision == 0 {
		if revision, err = s.number(manifest, live, all); err != nil {
			return 0, err
		}
	}
	record := all[revision]
	inPlace := live.Revision == revision && live.FallbackFor == 0 && s.same(liveData, manifest)
	if inPlace && record.Install == live.Install && record.Failed && record.Verdict != "" {
		// A fallback that was cut off comes before any retry.
		_, _, err := s.findFallback(revision)
		if inPlace = err == nil; !inPlace && !errors.Is(err, startupmonitor.ErrNoFallback) {
			return 0, err
		}
	}
	if record.Refused && !inPlace {
		return revision, fmt.Errorf("revision %d: %w", revision, startupmonitor.ErrRefused)
	}
	if err := s.storeNew(revision, manifest); err != nil {
		return 0, err
	}
	if err := s.mkdirAll(s.layout.ManifestsDir); err != nil {
		return 0, err
	}
	if inPlace {
		return revision, s.fs.Sync(s.layout.ManifestsDir)
	}
	// The annotation that is about to go may be the only trace of a failure.
	if replaced := all[live.FallbackFor]; live.FallbackFor != 0 && !replaced.Failed {
		replaced.Failed = true
		all[live.FallbackFor] = replaced
		if err := s.writeState(all); err != nil {
			return 0, err
		}
	}
	_, err = s.writeLive(manifest, revision, nil)
	return revision, err
}

// number returns the newest revision if that is this manifest, or else the next.
func (s *Store) number(manifest []byte, live startupmonitor.Live, all records) (int, error) {
	newest := max(live.Revision, live.FallbackFor)
	for revision := range all {
		newest = max(newest, revision)
	}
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
		if revision > 0 && s.same(stored, manifest) {
			return revision, nil
		}
		newest = revision
	}
	if newest >= maxRevision {
		return 0, errors.New("the revision numbers are used up")
	}
	return newest + 1, nil
}

// same compares manifests apart from what stamp sets.
func (s *Store) same(a, b []byte) bool {
	a, errA := s.stamp(a, 0, "", nil)
	b, errB := s.stamp(b, 0, "", nil)
	return errA == nil && errB == nil && bytes.Equal(a, b)
}

func (s *Store) writeLive(manifest []byte, revision int, fallback map[string]string) (startupmonitor.Live, error) {
	data, err := s.stamp(manifest, revision, newUID(), fallback)
	if err != nil {
		return startupmonitor.Live{}, err
	}
	if err := s.writeFile(s.layout.LivePath(), data); err != nil {
		return startupmonitor.Live{}, err
	}
	return s.describe(data), nil
}
