package startupmonitortest

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/podrig/podrig/startupmonitor/staticpod"
)

// JSONCodec is a [staticpod.Codec] for any JSON object. It keeps the metadata
// where a Pod does, under "metadata", and keeps all other fields.
type JSONCodec struct{}

// Metadata implements [staticpod.Codec].
func (JSONCodec) Metadata(manifest []byte) (staticpod.Metadata, error) {
	var object struct{ Metadata staticpod.Metadata }
	if err := json.Unmarshal(manifest, &object); err != nil {
		return staticpod.Metadata{}, fmt.Errorf("startupmonitortest: %w", err)
	}
	return object.Metadata, nil
}

// WithMetadata implements [staticpod.Codec].
func (JSONCodec) WithMetadata(manifest []byte, meta staticpod.Metadata) ([]byte, error) {
	var object map[string]json.RawMessage
	if err := json.Unmarshal(manifest, &object); err != nil {
		return nil, fmt.Errorf("startupmonitortest: %w", err)
	}
	var fields map[string]json.RawMessage
	if old := object["metadata"]; object == nil || old != nil && json.Unmarshal(old, &fields) != nil {
		return nil, errors.New("startupmonitortest: the manifest or its metadata is not an object")
	}
	if fields == nil {
		fields = map[string]json.RawMessage{}
	}
	// Strings, and JSON that has just been decoded, always encode.
	fields["uid"], _ = json.Marshal(meta.UID)
	fields["labels"], _ = json.Marshal(meta.Labels)
	fields["annotations"], _ = json.Marshal(meta.Annotations)
	object["metadata"], _ = json.Marshal(fields)
	return json.Marshal(object)
}

// Manifest returns a small Pod in JSON, named "app", that runs the image.
func Manifest(image string) []byte {
	quoted, _ := json.Marshal(image)
	return fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"app"},"spec":{"containers":[{"name":"app","image":%s}]}}`, quoted)
}
