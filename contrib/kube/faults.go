package kube

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// faults collects what is wrong with a pod, by field.
type faults struct{ errs field.ErrorList }

// These keep the message for a huge, broken pod in bounds.
const (
	maxFaults      = 200
	maxQuotedRunes = 100
)

func (f *faults) add(errs ...*field.Error) {
	for _, err := range errs[:min(len(errs), maxFaults-len(f.errs))] {
		if value := reflect.ValueOf(err.BadValue); value.Kind() == reflect.String {
			err.BadValue = fmt.Sprintf("%.*s", maxQuotedRunes, value.String())
		}
		err.Field = fmt.Sprintf("%.*s", 3*maxQuotedRunes, err.Field)
		f.errs = append(f.errs, err)
	}
}

func (f *faults) forbid(at *field.Path, given bool, why string) {
	if given {
		f.add(field.Forbidden(at, why))
	}
}

// format requires a value of which problems finds none.
func (f *faults) format(at *field.Path, value string, problems func(string) []string) {
	if value == "" {
		f.add(field.Required(at, ""))
	} else if found := problems(value); len(found) > 0 {
		f.add(field.Invalid(at, value, found[0]))
	}
}

func (f *faults) optional(at *field.Path, value string, problems func(string) []string) {
	if value != "" {
		f.format(at, value, problems)
	}
}

func (f *faults) unique(at *field.Path, value string, seen map[string]bool) {
	if seen[value] {
		f.add(field.Duplicate(at, value))
	}
	seen[value] = true
}

// atLeast lets an unset number pass. No count of seconds, user or group is over an int32.
func (f *faults) atLeast(at *field.Path, value *int64, least int) {
	if value != nil && (*value < int64(least) || *value > math.MaxInt32) {
		f.add(field.Invalid(at, *value, validation.InclusiveRangeError(least, math.MaxInt32)))
	}
}

// oneOf lets an unset value pass.
func oneOf[T ~string](f *faults, at *field.Path, value *T, allowed ...T) {
	if value != nil && !slices.Contains(allowed, *value) {
		f.add(field.NotSupported(at, *value, allowed))
	}
}

// only refuses each field of a struct that is set and is not among the names, which spaces
// separate. So a field that a later Kubernetes adds is refused too.
func only[T any](f *faults, at *field.Path, value *T, why, names string) {
	for _, name := range setFields(value) {
		f.forbid(at.Child(name), !slices.Contains(strings.Fields(names), name), why)
	}
}

// exactlyOne requires that a union has one field set.
func exactlyOne[T any](f *faults, at *field.Path, union *T) {
	if set := setFields(union); len(set) == 0 {
		f.add(field.Required(at, "one of its fields"))
	} else if len(set) > 1 {
		f.add(field.Forbidden(at.Child(set[1]), "it has "+set[0]+" already"))
	}
}

// setFields returns the JSON names of the fields of a struct that hold something.
func setFields[T any](value *T) (names []string) {
	if value == nil {
		return nil
	}
	for info, v := range reflect.ValueOf(value).Elem().Fields() {
		if empty := v.IsZero() || (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() == 0; !empty {
			name, _, _ := strings.Cut(info.Tag.Get("json"), ",")
			names = append(names, name)
		}
	}
	return names
}
