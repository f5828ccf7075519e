package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	kjson "sigs.k8s.io/json"

	"github.com/podrig/podrig/startupmonitor/staticpod"
)

// maxManifestDepth bounds the indentation, whose size grows with the square of the depth.
const maxManifestDepth = 100

// Codec is the [staticpod.Codec] for v1.Pod manifests. It reads what [DecodePod]
// reads, but keeps the fields that it does not know, so that a manifest for a
// newer kubelet comes through whole. Like library-go it writes JSON, whatever the
// file is named; comments are not kept.
type Codec struct{}

var _ staticpod.Codec = Codec{}

// Metadata reads a manifest's UID, labels and annotations.
func (Codec) Metadata(manifest []byte) (staticpod.Metadata, error) {
	pod, _, err := decodeKnownFields(manifest)
	if err != nil {
		return staticpod.Metadata{}, fmt.Errorf("kube: decode pod: %w", err)
	}
	return staticpod.Metadata{UID: string(pod.UID), Labels: pod.Labels, Annotations: pod.Annotations}, nil
}

// WithMetadata replaces a manifest's UID, labels and annotations.
func (Codec) WithMetadata(manifest []byte, meta staticpod.Metadata) ([]byte, error) {
	_, doc, err := decodeKnownFields(manifest)
	if err != nil {
		return nil, fmt.Errorf("kube: decode pod: %w", err)
	}
	out, err := replaceMetadata(doc, meta)
	if err != nil {
		return nil, fmt.Errorf("kube: encode pod: %w", err)
	}
	return out, nil
}

// decodeKnownFields returns the pod, and the whole manifest as JSON.
func decodeKnownFields(manifest []byte) (*v1.Pod, []byte, error) {
	doc, err := podJSON(manifest)
	if err != nil {
		return nil, nil, err
	}
	pod := new(v1.Pod)
	duplicates, err := kjson.UnmarshalStrict(doc, pod, kjson.DisallowDuplicateFields)
	switch {
	case err != nil:
		return nil, nil, unmarshalStrict(doc, new(v1.Pod)) // the same error, with advice
	case len(duplicates) > 0:
		return nil, nil, fmt.Errorf("%.1024s", errors.Join(duplicates...).Error())
	case pod.APIVersion == "" || pod.Kind == "":
		return nil, nil, errors.New("apiVersion or kind is in the wrong case")
	case pod.Name == "":
		return nil, nil, errors.New("metadata.name is missing")
	case len(pod.Spec.Containers) == 0:
		return nil, nil, errors.New("spec.containers is missing")
	}
	return pod, doc, nil
}

func replaceMetadata(doc []byte, meta staticpod.Metadata) ([]byte, error) {
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(doc))
	decoder.UseNumber()
	if err := decoder.Decode(&object); err != nil {
		return nil, err
	}
	if deeperThan(object, maxManifestDepth) {
		return nil, fmt.Errorf("it is nested deeper than the limit of %d levels", maxManifestDepth)
	}
	fields, ok := object["metadata"].(map[string]any)
	if !ok {
		return nil, errors.New("metadata is not an object")
	}
	delete(fields, "uid")
	if meta.UID != "" {
		fields["uid"] = meta.UID
	}
	for name, values := range map[string]map[string]string{"labels": meta.Labels, "annotations": meta.Annotations} {
		delete(fields, name)
		if len(values) > 0 {
			fields[name] = values
		}
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(object); err != nil {
		return nil, err
	}
	if out.Len() > MaxManifestSize {
		return nil, fmt.Errorf("as JSON it is larger than the limit of %d MiB", MaxManifestSize>>20)
	}
	return out.Bytes(), nil
}

// deeperThan takes a value that encoding/json has decoded.
func deeperThan(value any, levels int) bool {
	var children []any
	switch value := value.(type) {
	case []any:
		children = value
	case map[string]any:
		children = slices.Collect(maps.Values(value))
	}
	return levels < 0 || slices.ContainsFunc(children, func(child any) bool { return deeperThan(child, levels-1) })
}

// PodName returns a manifest's namespace and name, for [NewPodsChecker].
func (Codec) PodName(manifest []byte) (namespace, name string, err error) {
	pod, _, err := decodeKnownFields(manifest)
	if err != nil {
		return "", "", fmt.Errorf("kube: decode pod: %w", err)
	}
	return pod.Namespace, pod.Name, nil
}
