package staticpod

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/podrig/podrig/startupmonitor"
)

const noRevision = -1

// Live describes the live manifest. One with no revision label is revision 0.
func (s *Store) Live(ctx context.Context) (live startupmonitor.Live, err error) {
	err = s.locked(ctx, "read the live manifest", func() (err error) {
		live, _, err = s.readLive()
		return err
	})
	return live, err
}

// readLive returns the file's content even where it cannot be decoded.
func (s *Store) readLive() (startupmonitor.Live, []byte, error) {
	data, err := s.fs.ReadFile(s.layout.LivePath())
	if err != nil {
		return startupmonitor.Live{}, nil, ignoreMissing(err)
	}
	return s.describe(data), data, nil
}

func (s *Store) describe(manifest []byte) startupmonitor.Live {
	meta, err := s.codec.Metadata(manifest)
	if err != nil {
		return startupmonitor.Live{}
	}
	live := startupmonitor.Live{
		Install: digest(manifest),
		UID:     meta.UID,
		Reason:  meta.Annotations[FallbackReasonAnnotation],
		Message: meta.Annotations[FallbackMessageAnnotation],
	}
	live.Revision, _ = parseRevision(meta.Labels[RevisionLabel])
	live.FallbackFor, _ = parseRevision(meta.Annotations[FallbackForAnnotation])
	return live
}

func (s *Store) checkLive(want startupmonitor.Live) error {
	live, _, err := s.readLive()
	if err == nil && live != want {
		return startupmonitor.ErrSuperseded
	}
	return err
}

// readStored returns nil for a revision whose manifest is missing or torn.
func (s *Store) readStored(revision int) ([]byte, error) {
	data, err := s.fs.ReadFile(s.layout.storedPath(revision))
	if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EISDIR) {
		return nil, nil
	}
	if err != nil {
		return nil, ignoreMissing(err)
	}
	if _, err := s.codec.Metadata(data); err != nil {
		return nil, nil
	}
	return data, nil
}

// readLink goes by the end of the link's text and does not follow it, because
// library-go's links are absolute, and the tree may be mounted elsewhere now.
func (s *Store) readLink() (int, error) {
	target, err := s.fs.Readlink(s.layout.linkPath())
	if errors.Is(err, syscall.EINVAL) { // not a link
		return noRevision, nil
	}
	if err != nil {
		return noRevision, ignoreMissing(err)
	}
	revision, ok := s.layout.revisionOf(filepath.Base(filepath.Dir(target)))
	if !ok || filepath.Base(target) != s.layout.manifestName() {
		return noRevision, nil
	}
	return revision, nil
}

// listRevisions returns those that have a folder, oldest first.
func (s *Store) listRevisions() ([]int, error) {
	names, err := s.fs.ReadDir(s.layout.ResourceDir)
	var revisions []int
	for _, name := range names {
		if revision, ok := s.layout.revisionOf(name); ok {
			revisions = append(revisions, revision)
		}
	}
	slices.Sort(revisions)
	return revisions, ignoreMissing(err)
}
