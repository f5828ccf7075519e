package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// MaxManifestSize is the size in bytes of the largest file that this package
// decodes. It is the kubelet's limit too.
const MaxManifestSize = 10 << 20

// maxSeparators bounds the values in a file before it is parsed. Three bytes of text
// can make an object of several hundred.
const maxSeparators = 200_000

// DecodePod reads one v1.Pod in YAML or JSON, as UTF-8 or, after a byte order
// mark, UTF-16. It neither applies defaults nor validates values.
//
// It is strict. An unknown, duplicate or wrongly cased field is refused by
// name. So are a second document, and an unquoted scalar such as 1.10, yes or
// 010 where a string belongs, which YAML would turn into other text.
//
// A file may have 10 MiB, and 200,000 of the characters that separate values (, : - ? [ {).
// An error gives lines and fields, and quotes no text that could be a secret.
func DecodePod(data []byte) (*v1.Pod, error) {
	pod, err := decodePod(data)
	if err != nil {
		return nil, fmt.Errorf("kube: decode pod: %w", err)
	}
	return pod, nil
}

func decodePod(data []byte) (*v1.Pod, error) {
	doc, err := podJSON(data)
	if err != nil {
		return nil, err
	}
	pod := new(v1.Pod)
	if err := unmarshalStrict(doc, pod); err != nil {
		return nil, err
	}
	return pod, nil
}

// podJSON returns a manifest as JSON that is safe to decode into a v1.Pod.
func podJSON(data []byte) ([]byte, error) {
	doc, err := toJSON(data)
	if err != nil {
		return nil, err
	}
	// Another kind has fields that a pod lacks; its name is the better message.
	if err := checkKind(doc, "v1", "Pod"); err != nil {
		return nil, err
	}
	return doc, checkQuantities(doc, reflect.TypeFor[v1.Pod](), "")
}

func checkKind(doc []byte, apiVersion, kind string) error {
	var meta metav1.TypeMeta
	if err := json.Unmarshal(doc, &meta); err != nil {
		return err
	}
	if meta.APIVersion != apiVersion || meta.Kind != kind {
		return fmt.Errorf("found apiVersion %.64q and kind %.64q, want %q and %q", meta.APIVersion, meta.Kind, apiVersion, kind)
	}
	return nil
}

func unmarshalStrict[T any](doc []byte, into *T) error {
	problems, err := kjson.UnmarshalStrict(doc, into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Type.Kind() == reflect.String && (mismatch.Value == "number" || mismatch.Value == "bool") {
			return fmt.Errorf("%s: found a %s where a string belongs; put the value in quotes", mismatch.Field, mismatch.Value)
		}
		found, _, _ := strings.Cut(mismatch.Value, " ") // a number's digits follow
		return fmt.Errorf("%s: found %s, want %s", mismatch.Field, found, mismatch.Type)
	}
	if err != nil {
		return fmt.Errorf("%.200s", err.Error())
	}
	for _, problem := range problems {
		if named, ok := errors.AsType[kjson.FieldError](problem); ok {
			named.SetFieldPath(fieldPath.FindString(named.FieldPath()))
		}
	}
	return errors.Join(problems...)
}

// fieldPath matches what is safe to show of an unknown field. With no space after its
// colon, a name runs on into its value.
var fieldPath = regexp.MustCompile(`^[\pL\pN_.\[\]/\pZ-]{0,200}[:=]?`)

// toJSON turns a file that holds one YAML or JSON object into JSON. Numbers
// and booleans stay what they are, so that decoding one into a string fails.
// Its errors lack the package's prefix.
func toJSON(data []byte) ([]byte, error) {
	if len(data) > MaxManifestSize {
		return nil, fmt.Errorf("the file is larger than the limit of %d MiB", MaxManifestSize>>20)
	}
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), data)
	if err != nil {
		return nil, fmt.Errorf("save the file as UTF-8: %w", err)
	}
	separators := 0
	for _, mark := range []byte(",:-?[{") {
		separators += bytes.Count(text, []byte{mark})
	}
	if separators > maxSeparators {
		return nil, fmt.Errorf("the file has too many values: the limit is %d of the characters , : - ? [ {", maxSeparators)
	}
	// YAML lacks some of JSON's escapes.
	if doc := bytes.TrimSpace(text); json.Valid(doc) && doc[0] == '{' {
		return doc, nil
	}
	doc, err := onlyDocument(text)
	if err != nil {
		return nil, err
	}
	if expandedSize(doc, map[*yamlv3.Node]int{}) > MaxManifestSize {
		return nil, fmt.Errorf("with its aliases expanded, the file is larger than the limit of %d MiB", MaxManifestSize>>20)
	}
	if err := checkScalars(doc.Content[0], ""); err != nil {
		return nil, err
	}
	// The converter reads the first document, even an empty one.
	if doc.Line > 1 {
		// Blank lines take the place of what goes, so that errors keep their numbers.
		lines := lineBreak.Split(string(text), doc.Line)
		text = append(bytes.Repeat([]byte("\n"), len(lines)-1), lines[len(lines)-1]...)
	}
	converted, err := yaml.YAMLToJSONStrict(text)
	if err != nil {
		return nil, conversionError(err)
	}
	return converted, nil
}
