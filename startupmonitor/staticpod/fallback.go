package staticpod

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/internal/disk"
	"github.com/podrig/podrig/startupmonitor/internal/state"
)

// FallbackTarget returns the last known good revision. If the link is missing or
// leads to no usable manifest, it returns the newest earlier revision that is not
// known to have failed. So it does if the link leads to this same revision, but
// then one that was promoted comes before any that was not.
func (s *Store) FallbackTarget(ctx context.Context, revision int) (int, error) {
	return s.dir.FallbackTarget(ctx, revision)
}

// FallBack makes the fallback target live, with a new UID and the fallback
// annotations. It does not move the link: the target has proved nothing. If a
// fallback for the watched revision is live already, it returns that.
//
// If it cannot write, as on a full disk, it renames the manifest that was prepared
// at the install into place. That one's reason is "Unrecorded".
func (s *Store) FallBack(ctx context.Context, watched startupmonitor.Live, reason, message string) (startupmonitor.Live, error) {
	return state.Locked(ctx, s.dir, "fall back", func() (startupmonitor.Live, error) {
		return s.fallBack(watched, reason, message)
	})
}

func (s *Store) fallBack(watched startupmonitor.Live, reason, message string) (startupmonitor.Live, error) {
	var none startupmonitor.Live
	old, oldData, err := s.readLive()
	switch {
	case err != nil:
		return none, err
	case old.FallbackFor != 0 && old.FallbackFor == watched.Revision:
		return old, s.dir.FS.Sync(s.layout.ManifestsDir)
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
	if err := disk.WriteFile(s.dir.FS, s.layout.LivePath(), data); err != nil {
		data = s.readPrepared(watched.Revision, target, stored)
		if data == nil {
			return none, err
		}
		s.cfg.Logger.Warn("cannot write the fallback; using the prepared one", "err", err)
		if err := s.dir.FS.Rename(s.layout.preparedPath(watched.Revision), s.layout.LivePath()); err != nil {
			return none, err
		}
		if err := s.dir.FS.Sync(s.layout.ManifestsDir); err != nil {
			return none, err
		}
	}
	return s.describe(data)
}

// findFallback returns the target and its stored manifest.
func (s *Store) findFallback(failed int) (int, []byte, error) {
	target, err := s.dir.FindFallback(failed)
	if err != nil {
		return 0, nil, err
	}
	manifest, err := s.readStoredBytes(target)
	return target, manifest, err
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
	if errors.Is(err, startupmonitor.ErrNoFallback) {
		return nil
	}
	if err != nil {
		return err
	}
	data, err := s.fallbackManifest(stored, target, revision, "Unrecorded", "the reason could not be written, as on a full disk")
	if err != nil {
		return err
	}
	return disk.WriteFile(s.dir.FS, s.layout.preparedPath(revision), data)
}

// readPrepared returns nil unless the prepared fallback is still to that target.
func (s *Store) readPrepared(failed, target int, stored []byte) []byte {
	data, err := s.dir.FS.ReadFile(s.layout.preparedPath(failed))
	if err != nil {
		return nil
	}
	if bytes.Equal(data, stored) {
		return data
	}
	meta, err := s.codec.Metadata(data)
	if err != nil || meta.Labels[RevisionLabel] != strconv.Itoa(target) || !s.same(data, stored) {
		return nil
	}
	return data
}

// removePrepared removes the prepared fallbacks of all revisions but one, and any
// that a crash left half written.
func (s *Store) removePrepared(except int) {
	prefix := s.layout.preparedPrefix()
	names, _ := s.dir.FS.ReadDir(s.layout.ManifestsDir) // a leftover is harmless
	for _, name := range names {
		digits, ours := strings.CutPrefix(name, prefix)
		if revision, ok := state.ParseRevision(digits); ours && ok && revision != except {
			_ = s.dir.FS.RemoveAll(s.layout.preparedPath(revision))
		}
	}
	disk.RemoveLeftovers(s.dir.FS, s.layout.ManifestsDir, "."+prefix)
}
