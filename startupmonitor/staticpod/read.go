package staticpod

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/internal/disk"
	"github.com/podrig/podrig/startupmonitor/internal/state"
)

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
		return startupmonitor.Live{}, nil, disk.IgnoreMissing(err)
	}
	live, err := s.describe(data)
	return live, data, err
}

func (s *Store) describe(manifest []byte) (startupmonitor.Live, error) {
	meta, err := s.metadata(manifest)
	if err != nil {
		return s.describeUndecodable(manifest)
	}
	live := startupmonitor.Live{
		Install: disk.Digest(manifest),
		UID:     meta.UID,
		Reason:  meta.Annotations[FallbackReasonAnnotation],
		Message: meta.Annotations[FallbackMessageAnnotation],
	}
	live.Revision, _ = state.ParseRevision(meta.Labels[RevisionLabel])
	live.FallbackFor, _ = state.ParseRevision(meta.Annotations[FallbackForAnnotation])
	return live, nil
}

// describeUndecodable takes a manifest for torn, unless it is the stored revision 0.
// That one cannot carry annotations, so the records tell what it stands in for.
func (s *Store) describeUndecodable(manifest []byte) (startupmonitor.Live, error) {
	stored, err := s.readStoredBytes(0)
	if len(stored) == 0 || !bytes.Equal(stored, manifest) {
		return startupmonitor.Live{}, err
	}
	live := startupmonitor.Live{Install: disk.Digest(manifest)}
	all, _ := s.state.Peek() // with no records it is still revision 0
	for revision, record := range all {
		if record.Failed && revision > live.FallbackFor {
			live.FallbackFor = revision
			live.Reason = record.Reason
			live.Message = record.Message
		}
	}
	return live, nil
}

// readStored returns nil for a revision whose manifest is missing or cannot be decoded.
func (s *Store) readStored(revision int) ([]byte, error) {
	data, err := s.readStoredBytes(revision)
	if len(data) == 0 || !s.decodes(data) {
		return nil, err
	}
	return data, nil
}

func (s *Store) readStoredBytes(revision int) ([]byte, error) {
	data, err := s.fs.ReadFile(s.layout.storedPath(revision))
	if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EISDIR) {
		return nil, nil
	}
	if err != nil {
		return nil, disk.IgnoreMissing(err)
	}
	return data, nil
}

// readLink goes by the end of the link's text and does not follow it, because
// library-go's links are absolute, and the tree may be mounted elsewhere now.
func (s *Store) readLink() (int, error) {
	target, err := s.fs.Readlink(s.layout.linkPath())
	if errors.Is(err, syscall.EINVAL) { // not a link
		return state.NoRevision, nil
	}
	if err != nil {
		return state.NoRevision, disk.IgnoreMissing(err)
	}
	revision, ok := s.layout.revisionOf(filepath.Base(filepath.Dir(target)))
	if !ok || filepath.Base(target) != s.layout.manifestName() {
		return state.NoRevision, nil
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
	return revisions, disk.IgnoreMissing(err)
}
