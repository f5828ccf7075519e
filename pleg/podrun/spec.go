package podrun

import (
	"crypto/sha256"
	"encoding"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
)

// maxPodBytes bounds a pod's JSON. Kubernetes itself stores no object over 1.5 MiB.
const maxPodBytes = 4 << 20

// spec is the Runner's own copy of a pod. It does not change once a worker has it.
type spec[C any] struct {
	Pod[C]
	sum string // of the whole pod
	// sums and versions are by container, for those that state no Version.
	sums, versions map[string]string
	// ended says that an earlier agent stopped the pod for good. Its successor may have begun
	// since, so it holds its name no longer.
	ended bool
}

// newSpec copies the pod through its JSON, so that it is the same before and after a
// restart. It returns known, with no further work, if that is the same pod.
func newSpec[C any](pod Pod[C], known *spec[C]) (*spec[C], error) {
	data, err := json.Marshal(pod)
	if err != nil {
		return nil, err
	}
	if len(data) > maxPodBytes {
		return nil, fmt.Errorf("it has %d bytes of JSON, and the limit is %d", len(data), maxPodBytes)
	}
	s := &spec[C]{sum: digest(data), sums: map[string]string{}}
	if known != nil && known.sum == s.sum {
		return known, nil
	}
	if err := json.Unmarshal(data, &s.Pod); err != nil {
		return nil, err
	}
	for _, c := range s.Containers {
		if c.Version != "" {
			continue
		}
		c.Policy, c.Rules = "", nil // these take effect with no restart
		data, err := json.Marshal(c)
		if err != nil {
			return nil, err
		}
		s.sums[c.Name] = digest(data)
	}
	s.versions = s.sums
	return s, nil
}

// keepVersions gives each container that is as in old the version that it had there. A
// sum alone would not do: C's JSON may change with the agent, and that is no reason to
// replace every container.
func (s *spec[C]) keepVersions(old *spec[C]) {
	s.versions = make(map[string]string, len(s.sums))
	for name, sum := range s.sums {
		s.versions[name] = sum
		if old.sums[name] == sum {
			s.versions[name] = old.versions[name]
		}
	}
}

// containers returns the pod's containers, each with a version.
func (s *spec[C]) containers() []Container[C] {
	containers := slices.Clone(s.Containers)
	for i, c := range containers {
		if c.Version == "" {
			containers[i].Version = s.versions[c.Name]
		}
	}
	return containers
}

// exclusiveName is empty for a pod that holds no name.
func (s *spec[C]) exclusiveName() string {
	if s.Name == "" || s.ended {
		return ""
	}
	return s.Namespace + "\x00" + s.Name
}

// container returns the named container, or a zero one.
func (s *spec[C]) container(name string) Container[C] {
	for _, c := range s.Containers {
		if c.Name == name {
			return c
		}
	}
	return Container[C]{}
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:12])
}

// checkPlainData refuses a type of which JSON would silently drop a part. A change of that
// part would go unnoticed, and a container would be started without it.
func checkPlainData(t reflect.Type, seen map[reflect.Type]bool) error {
	encodesItself := reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]()) ||
		reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextMarshaler]())
	if seen[t] || encodesItself {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return checkPlainData(t.Elem(), seen)
	case reflect.Func, reflect.Chan, reflect.Interface:
		return fmt.Errorf("%s is not plain data", t)
	case reflect.Struct:
		for i := range t.NumField() {
			field := t.Field(i)
			if !field.IsExported() && !field.Anonymous || field.Tag.Get("json") == "-" {
				return fmt.Errorf("the field %s of %s is not in its JSON", field.Name, t)
			}
			if err := checkPlainData(field.Type, seen); err != nil {
				return err
			}
		}
	}
	return nil
}
