package staticpod

import (
	"bytes"
	"errors"
	"syscall"

	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/internal/disk"
	"github.com/podrig/podrig/startupmonitor/internal/state"
)

// readLive returns the file's content even where it cannot be decoded.
func (s *Store) readLive() (startupmonitor.Live, []byte, error) {
	data, err := s.dir.FS.ReadFile(s.layout.LivePath())
	if err != nil {
		return startupmonitor.Live{}, nil, disk.IgnoreMissing(err)
	}
	live, err := s.describe(data)
	return live, data, err
}

func (s *Store) describe(manifest []byte) (startupmonitor.Live, error) {
	meta, err := s.codec.Metadata(manifest)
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
	all, _ := s.dir.Peek() // with no records it is still revision 0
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

// storedDigest is empty for a revision that cannot be made live. Revision 0 can be even
// if the codec cannot read it, since it was live before the first install.
func (s *Store) storedDigest(revision int) (string, error) {
	data, err := s.readStoredBytes(revision)
	if len(data) == 0 {
		return "", err
	}
	digest := s.digest(data)
	if digest == "" && revision == 0 {
		return disk.Digest(data), nil
	}
	return digest, nil
}

func (s *Store) readStoredBytes(revision int) ([]byte, error) {
	data, err := s.dir.FS.ReadFile(s.dir.ContentPath(revision))
	if errors.Is(err, bounded.ErrTooLarge) { // it must not stop a fallback to another
		s.cfg.Logger.Warn("passing over a stored manifest", "revision", revision, "err", err)
		return nil, nil
	}
	if errors.Is(err, syscall.EISDIR) {
		return nil, nil
	}
	if err != nil {
		return nil, disk.IgnoreMissing(err)
	}
	return data, nil
}
