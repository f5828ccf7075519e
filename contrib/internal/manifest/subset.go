package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// fields is an allow-list, so that a field which Kubernetes adds later is
// refused too. A nil value allows everything below it.
type fields map[string]fields

// supported returns the fields that the agent honours, and those that are safe
// to ignore on one node with no API server and the host's network.
func supported() fields {
	container := fields{
		"name": nil, "image": nil, "imagePullPolicy": nil, "command": nil, "args": nil, "workingDir": nil,
		"env":          {"name": nil, "value": nil},
		"resources":    {"requests": nil, "limits": nil},
		"volumeMounts": {"name": nil, "mountPath": nil, "readOnly": nil},

		"ports": nil, "terminationMessagePath": nil, "terminationMessagePolicy": nil,
	}
	return fields{
		"containers": container, "initContainers": container,
		"restartPolicy": nil, "terminationGracePeriodSeconds": nil, "hostNetwork": nil,
		"priority": nil, "priorityClassName": nil, "tolerations": nil, "overhead": nil,
		"volumes": {"name": nil, "emptyDir": {}, "hostPath": nil},

		"nodeName": nil, "schedulerName": nil, "preemptionPolicy": nil, "dnsPolicy": nil,
		"enableServiceLinks": nil, "automountServiceAccountToken": nil,
	}
}

func checkSubset(pod *v1.Pod) error {
	spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&pod.Spec)
	if err != nil {
		return err
	}
	if names := supported().strangers("spec", spec); len(names) > 0 {
		return fmt.Errorf("not supported by this agent: %s", strings.Join(names, ", "))
	}
	return nil
}

// strangers returns the paths in a JSON value that f does not allow.
func (f fields) strangers(path string, value any) (paths []string) {
	if f == nil {
		return nil
	}
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			paths = append(paths, f.strangers(fmt.Sprintf("%s[%d]", path, i), item)...)
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			below, allowed := f[name]
			if name == "securityContext" {
				below, allowed = fields{}, true // kubectl writes an empty one
			}
			if allowed {
				paths = append(paths, below.strangers(path+"."+name, value[name])...)
			} else {
				paths = append(paths, path+"."+name)
			}
		}
	}
	return paths
}
