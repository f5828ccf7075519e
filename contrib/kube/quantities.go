package kube

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	kjson "sigs.k8s.io/json"
)

const maxQuantityLength = 256

var longExponent = regexp.MustCompile(`[eE][+-]?\d{4}`)

// checkQuantities looks at each quantity that decoding doc into a t would parse.
// apimachinery's own error names neither the field nor the value, and it takes
// practically for ever over 1e-999999999. Any other fault is left to the decoder.
func checkQuantities(doc json.RawMessage, t reflect.Type, path string) error {
	switch {
	case t == reflect.TypeFor[resource.Quantity]():
		return checkQuantity(doc, strings.TrimPrefix(path, "."))
	case t.Kind() == reflect.Pointer:
		return checkQuantities(doc, t.Elem(), path)
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Struct && doc[0] == '[':
		var items []json.RawMessage
		if err := json.Unmarshal(doc, &items); err != nil {
			return err
		}
		for i, item := range items {
			if err := checkQuantities(item, t.Elem(), fmt.Sprintf("%s[%d]", path, i)); err != nil {
				return err
			}
		}
	case (t.Kind() == reflect.Struct || t.Kind() == reflect.Map) && doc[0] == '{':
		var fields map[string]json.RawMessage
		duplicates, err := kjson.UnmarshalStrict(doc, &fields)
		if err != nil {
			return err
		}
		if len(duplicates) > 0 { // one of the two would go unchecked
			return fmt.Errorf("%w in %s", duplicates[0], "pod"+path)
		}
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			if inner := fieldType(t, name); inner != nil {
				if err := checkQuantities(fields[name], inner, path+"."+name); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// fieldType returns the type that a map or struct has under a JSON name, or nil.
func fieldType(t reflect.Type, name string) reflect.Type {
	if t.Kind() == reflect.Map {
		return t.Elem()
	}
	for field := range t.Fields() {
		tag, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if tag == "" && field.Anonymous && field.Type.Kind() == reflect.Struct {
			if inner := fieldType(field.Type, name); inner != nil {
				return inner
			}
		} else if tag == name {
			return field.Type
		}
	}
	return nil
}

func checkQuantity(text []byte, path string) error {
	switch {
	case len(text) > maxQuantityLength:
		return fmt.Errorf("%s: want a quantity of at most %d characters", path, maxQuantityLength)
	case longExponent.Match(text):
		return fmt.Errorf("%s: bad quantity %s: want an exponent of at most three digits", path, text)
	case new(resource.Quantity).UnmarshalJSON(text) != nil:
		return fmt.Errorf("%s: bad quantity %s: want a number with no suffix or one of Ki Mi Gi Ti Pi Ei n u m k M G T P E, such as 100Mi", path, text)
	}
	return nil
}
