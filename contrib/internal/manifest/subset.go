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
	initContainer := fields{
		"name": nil, "image": nil, "imagePullPolicy": nil, "command": nil, "args": nil, "workingDir": nil,
		"env":          {"name": nil, "value": nil},
		"resources":    {"requests": nil, "limits": nil},
		"volumeMounts": {"name": nil, "mountPath": nil, "readOnly": nil},

		"ports": nil, "terminationMessagePath": nil, "terminationMessagePolicy": nil,
	}
	probe := fields{
		"exec": nil, "tcpSocket": nil,
		"httpGet": {"path": nil, "port": nil, "host": nil, "scheme": nil, "httpHeaders": nil},
		"grpc":    {"port": nil, "service": nil},

		"initialDelaySeconds": nil, "periodSeconds": nil, "timeoutSeconds": nil,
		"successThreshold": nil, "failureThreshold": nil, "terminationGracePeriodSeconds": nil,
	}
	container := fields{"startupProbe": probe, "livenessProbe": probe, "readinessProbe": probe}
	maps.Copy(container, initContainer)
	return fields{
		"containers": container, "initContainers": initContainer,
		"restartPolicy": nil, "terminationGracePeriodSeconds": nil, "hostNetwork": nil,
		"priority": nil, "priorityClassName": nil, "tolerations": nil, "overhead": nil,
		"volumes": {"name": nil, "emptyDir": {"sizeLimit": nil}, "hostPath": nil},

		"nodeName": nil, "schedulerName": nil, "preemptionPolicy": nil, "dnsPolicy": nil,
		"enableServiceLinks": nil, "automountServiceAccountToken": nil,
	}
}

func checkSubset(pod *v1.Pod) error {
	spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&pod.Spec)
	if err != nil {
		return err
	}
	if names := supported().unsupported("spec", spec); len(names) > 0 {
		return fmt.Errorf("not supported by this agent: %s", strings.Join(names, ", "))
	}
	return nil
}

// unsupported returns the paths in a JSON value that f does not allow.
func (f fields) unsupported(path string, value any) (paths []string) {
	if f == nil {
		return nil
	}
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			paths = append(paths, f.unsupported(fmt.Sprintf("%s[%d]", path, i), item)...)
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			below, allowed := f[name]
			if name == "securityContext" {
				below, allowed = fields{}, true // kubectl writes an empty one
			}
			if allowed {
				paths = append(paths, below.unsupported(path+"."+name, value[name])...)
			} else {
				paths = append(paths, path+"."+name)
			}
		}
	}
	return paths
}
