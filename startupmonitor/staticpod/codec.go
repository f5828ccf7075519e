package staticpod

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"strconv"

	"github.com/podrig/podrig/startupmonitor/internal/disk"
)

// The label and the annotations that library-go uses.
const (
	// RevisionLabel holds a manifest's revision.
	RevisionLabel = "revision"
	// FallbackForAnnotation marks a fallback, and holds the revision that failed.
	FallbackForAnnotation = "startup-monitor.static-pods.openshift.io/fallback-for-revision"
	// FallbackReasonAnnotation holds the reason for a fallback.
	FallbackReasonAnnotation = "startup-monitor.static-pods.openshift.io/fallback-reason"
	// FallbackMessageAnnotation holds the message for a fallback.
	FallbackMessageAnnotation = "startup-monitor.static-pods.openshift.io/fallback-message"
)

// Codec knows the manifests' format. Package contrib/kube has one for v1.Pod.
// It runs under the installer's lock, so it must not call the store. An install
// is refused unless Metadata reads back all that WithMetadata was given.
type Codec interface {
	// Metadata reads a manifest's metadata. An error marks the manifest as unusable.
	Metadata(manifest []byte) (Metadata, error)
	// WithMetadata returns the manifest with that metadata in place of its own,
	// and all else kept. Equal content has to give equal bytes.
	WithMetadata(manifest []byte, meta Metadata) ([]byte, error)
}

// Metadata is the part of a manifest that the store reads and writes.
type Metadata struct {
	UID                 string
	Labels, Annotations map[string]string
}

func (s *Store) decodes(manifest []byte) bool {
	_, err := s.codec.Metadata(manifest)
	return err == nil
}

func fallbackAnnotations(failed int, reason, message string) map[string]string {
	return map[string]string{
		FallbackForAnnotation:     strconv.Itoa(failed),
		FallbackReasonAnnotation:  reason,
		FallbackMessageAnnotation: message,
	}
}

// stamp sets a manifest's revision and UID, and replaces its fallback annotations.
func (s *Store) stamp(manifest []byte, revision int, uid string, fallback map[string]string) ([]byte, error) {
	old, err := s.codec.Metadata(manifest)
	if err != nil {
		return nil, err
	}
	meta := Metadata{UID: uid, Labels: map[string]string{}, Annotations: map[string]string{}}
	maps.Copy(meta.Labels, old.Labels)
	meta.Labels[RevisionLabel] = strconv.Itoa(revision)
	maps.Copy(meta.Annotations, old.Annotations)
	delete(meta.Annotations, FallbackForAnnotation)
	delete(meta.Annotations, FallbackReasonAnnotation)
	delete(meta.Annotations, FallbackMessageAnnotation)
	maps.Copy(meta.Annotations, fallback)
	return s.codec.WithMetadata(manifest, meta)
}

// digest identifies a manifest apart from what stamp sets. It is empty if the codec refuses it.
func (s *Store) digest(manifest []byte) string {
	plain, err := s.stamp(manifest, 0, "", nil)
	if err != nil {
		return ""
	}
	return disk.Digest(plain)
}

func (s *Store) same(a, b []byte) bool {
	digest := s.digest(a)
	return digest != "" && digest == s.digest(b)
}

// checkRoundTrip stamps a manifest as a fallback and then as an install, and reads
// each back. A store that could not tell them apart would leave a broken revision live.
func (s *Store) checkRoundTrip(manifest []byte) error {
	for revision, fallback := range []map[string]string{fallbackAnnotations(1, "Reason", "message"), nil} {
		uid := newUID()
		stamped, err := s.stamp(manifest, revision, uid, fallback)
		if err != nil {
			return err
		}
		got, err := s.codec.Metadata(stamped)
		if err != nil {
			return fmt.Errorf("the Codec cannot read what it wrote: %w", err)
		}
		if got.Labels[RevisionLabel] != strconv.Itoa(revision) {
			return errors.New("the Codec does not read back the labels that it is given")
		}
		if got.UID != uid {
			return errors.New("the Codec does not read back the UID that it is given")
		}
		for name := range fallbackAnnotations(0, "", "") {
			if got.Annotations[name] != fallback[name] {
				return errors.New("the Codec does not read back the annotations that it is given")
			}
		}
		manifest = stamped
	}
	return nil
}

// newUID returns a random UUID. With a new one, the kubelet ends the old pod
// gracefully and starts afresh, even where the spec is the same.
func newUID() string {
	var b [16]byte
	rand.Read(b[:])
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
