package staticpod

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"
	"strconv"

	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/internal/disk"
)

// FallbackTarget returns the last known good revision. If the link is missing or
// leads to no usable manifest, it returns the newest earlier revision that is not
// known to have failed. So it does if the link leads to this same revision, but
// then one that was promoted comes before any that was not.
func (s *Store) FallbackTarget(ctx context.Context, revision int) (target int, err error) {
	err = s.locked(ctx, "find a fallback", func() (err error) {
		target, _, err = s.findFallback(revision)
		return err
	})
	return target, err
}

// FallBack makes the fallback target live, with a new UID and the fallback
// annotations. It does not move the link: the target has proved nothing. If a
// fallback for the watched revision is live already, it returns that.
//
// If it cannot write, as on a full disk, it renames the manifest that was prepared
// at the install into place. That one's reason is "Unrecorded".
func (s *Store) FallBack(ctx context.Context, watched startupmonitor.Live, reason, message string) (live startupmonitor.Live, err error) {
	err = s.locked(ctx, "fall back", func() (err error) {
		live, err = s.fallBack(watched, reason, message)
		return err
	})
	return live, err
}

func (s *Store) fallBack(watched startupmonitor.Live, reason, message string) (startupmonitor.Live, error) {
	var none startupmonitor.Live
	old, oldData, err := s.readLive()
	switch {
	case err != nil:
		return none, err
	case old.FallbackFor != 0 && old.FallbackFor == watched.Revision:
		return old, s.fs.Sync(s.layout.ManifestsDir)
	case old != watched && old.Install != "":
		return none, startupmonitor.ErrSuperseded
	}
	target, stored, err := s.findFallback(watched.Revision)
	if err != nil {
		return none, err
	}
	if err := s.preserve(old, oldData); err != nil { // a running pod matters more
		s.cfg.Logger.Warn("cannot keep a copy of the failed manifest", "err", err)
	}
	data, err := s.fallbackManifest(stored, target, watched.Revision, reason, message)
	if err != nil {
		return none, err
	}
	if err := s.writeLive(data); err != nil {
		data = s.readPrepared(watched.Revision, target, stored)
		if data == nil {
			return none, err
		}
		s.cfg.Logger.Warn("cannot write the fallback; using the prepared one", "err", err)
		if err := s.fs.Rename(s.layout.preparedPath(watched.Revision), s.layout.LivePath()); err != nil {
			return none, err
		}
		if err := s.fs.Sync(s.layout.ManifestsDir); err != nil {
			return none, err
		}
	}
	return s.describe(data)
}

// findFallback returns the target and its stored manifest.
func (s *Store) findFallback(failed int) (int, []byte, error) {
	good, err := s.readLink()
	if err != nil {
		return 0, nil, err
	}
	revisions, listErr := s.listRevisions() // the link is enough, if it leads somewhere
	for _, revision := range s.state.ReadForFallback().FallbackCandidates(failed, good, revisions) {
		manifest, err := s.readStoredBytes(revision)
		if err != nil {
			return 0, nil, err
		}
		if len(manifest) > 0 && (revision == 0 || s.decodes(manifest)) {
			return revision, manifest, nil
		}
	}
	if listErr != nil {
		return 0, nil, listErr
	}
	return 0, nil, startupmonitor.ErrNoFallback
}

// fallbackManifest returns a revision 0 that the codec cannot read as it is.
func (s *Store) fallbackManifest(stored []byte, target, failed int, reason, message string) ([]byte, error) {
	if !s.decodes(stored) {
		return stored, nil
	}
	return s.stamp(stored, target, newUID(), fallbackAnnotations(failed, reason, message))
}

// prepareFallback writes the manifest that would replace a revision, so that a
// fallback takes only a rename. Setting space aside would not do: whatever filled
// the disk would take that space the moment it was freed.
func (s *Store) prepareFallback(revision int) error {
	target, stored, err := s.findFallback(revision)
	if err != nil {
		return ignoreNoFallback(err)
	}
	data, err := s.fallbackManifest(stored, target, revision, "Unrecorded", "the reason could not be written, as on a full disk")
	if err != nil {
		return err
	}
	return disk.WriteFile(s.fs, s.layout.preparedPath(revision), data)
}

// readPrepared returns nil unless the prepared fallback is still to that target.
func (s *Store) readPrepared(failed, target int, stored []byte) []byte {
	data, err := s.fs.ReadFile(s.layout.preparedPath(failed))
	if err != nil {
		return nil
	}
	if bytes.Equal(data, stored) {
		return data
	}
	meta, err := s.metadata(data)
	if err != nil || meta.Labels[RevisionLabel] != strconv.Itoa(target) || !s.same(data, stored) {
		return nil
	}
	return data
}

// removePrepared removes the prepared fallbacks of all revisions but one, and any
// that a crash left half written.
func (s *Store) removePrepared(except int) {
	prefix := s.layout.preparedPrefix()
	disk.RemoveLeftovers(s.fs, s.layout.ManifestsDir, prefix, filepath.Base(s.layout.preparedPath(except)))
	disk.RemoveLeftovers(s.fs, s.layout.ManifestsDir, "."+prefix)
}

func ignoreNoFallback(err error) error {
	if errors.Is(err, startupmonitor.ErrNoFallback) {
		return nil
	}
	return err
}
