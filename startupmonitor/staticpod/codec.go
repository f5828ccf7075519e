package staticpod

import (
	"crypto/rand"
	"fmt"
	"maps"
	"strconv"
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
// It runs under the installer's lock, so it must not call the store.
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

// newUID returns a random UUID. With a new one, the kubelet ends the old pod
// gracefully and starts afresh, even where the spec is the same.
func newUID() string {
	var b [16]byte
	rand.Read(b[:])
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
