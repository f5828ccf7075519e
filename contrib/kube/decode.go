package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strconv"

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

// DecodePod reads one v1.Pod in YAML or JSON, as UTF-8 or, after a byte order
// mark, UTF-16. It neither applies defaults nor validates values.
//
// It is strict. An unknown, duplicate or wrongly cased field is refused by
// name. So are a second document, and an unquoted scalar such as 1.10, yes or
// 010 where a string belongs, which YAML would turn into other text.
func DecodePod(data []byte) (*v1.Pod, error) {
	pod, err := decodePod(data)
	if err != nil {
		return nil, fmt.Errorf("kube: decode pod: %w", err)
	}
	return pod, nil
}

func decodePod(data []byte) (*v1.Pod, error) {
	doc, err := toJSON(data)
	if err != nil {
		return nil, err
	}
	// Another kind has fields that a pod lacks; its name is the better message.
	if err := checkKind(doc, "v1", "Pod"); err != nil {
		return nil, err
	}
	if err := checkQuantities(doc, reflect.TypeFor[v1.Pod](), ""); err != nil {
		return nil, err
	}
	pod := new(v1.Pod)
	if err := unmarshalStrict(doc, pod); err != nil {
		return nil, err
	}
	return pod, nil
}

func checkKind(doc []byte, apiVersion, kind string) error {
	var meta metav1.TypeMeta
	if err := json.Unmarshal(doc, &meta); err != nil {
		return err
	}
	if meta.APIVersion != apiVersion || meta.Kind != kind {
		return fmt.Errorf("found apiVersion %q and kind %q, want %q and %q", meta.APIVersion, meta.Kind, apiVersion, kind)
	}
	return nil
}

func unmarshalStrict[T any](doc []byte, into *T) error {
	problems, err := kjson.UnmarshalStrict(doc, into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Type.Kind() == reflect.String &&
		(mismatch.Value == "number" || mismatch.Value == "bool") {
		return fmt.Errorf("%s: found a %s where a string belongs; put the value in quotes", mismatch.Field, mismatch.Value)
	}
	if err != nil {
		return err
	}
	return errors.Join(problems...)
}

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
	// YAML lacks some of JSON's escapes.
	if doc := bytes.TrimSpace(text); json.Valid(doc) && doc[0] == '{' {
		return doc, nil
	}
	doc, err := onlyDocument(text)
	if err != nil {
		return nil, err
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
	return yaml.YAMLToJSONStrict(text)
}

// lineBreak is what YAML 1.1 counts as one.
var lineBreak = regexp.MustCompile("\r\n|[\r\n\u0085\u2028\u2029]")

// onlyDocument returns the one document that is not empty.
func onlyDocument(text []byte) (*yamlv3.Node, error) {
	var found *yamlv3.Node
	for decoder := yamlv3.NewDecoder(bytes.NewReader(text)); ; {
		doc := new(yamlv3.Node)
		switch err := decoder.Decode(doc); {
		case errors.Is(err, io.EOF) && found == nil:
			return nil, errors.New("the file is empty")
		case errors.Is(err, io.EOF):
			return found, nil
		case err != nil:
			return nil, err
		case doc.Content[0].Tag == "!!null":
		case found != nil:
			return nil, fmt.Errorf("line %d: a second document begins; a file holds only one", doc.Line)
		case doc.Content[0].Kind != yamlv3.MappingNode:
			return nil, fmt.Errorf("line %d: want an object with an apiVersion and a kind", doc.Content[0].Line)
		default:
			found = doc
		}
	}
}

// checkScalars refuses the scalars whose text would change with no type error
// to show for it: keys, which all become strings, and nulls, which become "".
func checkScalars(node *yamlv3.Node, field string) error {
	for i, child := range node.Content {
		name, holdsText := "", true
		if node.Kind == yamlv3.MappingNode {
			if i%2 == 0 {
				if !keyKeepsText(child) {
					return fmt.Errorf("line %d: YAML does not read the key %s as text; put it in quotes", child.Line, child.Value)
				}
				continue
			}
			name = node.Content[i-1].Value
			holdsText = name == "value" || field == "labels" || field == "annotations"
		}
		if holdsText && child.Tag == "!!null" && child.Value != "" {
			return fmt.Errorf("line %d: YAML reads %s as no value; put it in quotes or remove it", child.Line, child.Value)
		}
		if err := checkScalars(child, name); err != nil {
			return err
		}
	}
	return nil
}

func keyKeepsText(key *yamlv3.Node) bool {
	if key.Style != 0 {
		return true
	}
	switch key.Value {
	case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "n", "N", "no", "No", "NO", "off", "Off", "OFF":
		return false // the converter reads YAML 1.1, where these are booleans
	case "true", "false":
		return true
	}
	if n, err := strconv.Atoi(key.Value); err == nil {
		return strconv.Itoa(n) == key.Value
	}
	return key.Tag != "!!int" && key.Tag != "!!float" && key.Tag != "!!bool" && key.Tag != "!!null"
}
