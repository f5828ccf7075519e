package containers

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// Check implements engine.Engine. It names every field that is in the way.
func (*Engine) Check(pod *v1.Pod) error {
	var problems []string
	if !pod.Spec.HostNetwork {
		problems = append(problems, "spec.hostNetwork must be true: pods get no network of their own")
	}
	for i, c := range pod.Spec.InitContainers {
		problems = append(problems, checkContainer(fmt.Sprintf("spec.initContainers[%d]", i), c)...)
	}
	for i, c := range pod.Spec.Containers {
		problems = append(problems, checkContainer(fmt.Sprintf("spec.containers[%d]", i), c)...)
	}
	if len(problems) > 0 {
		return fmt.Errorf("cannot run as containers: %s", strings.Join(problems, "; "))
	}
	return nil
}

func checkContainer(field string, c v1.Container) (problems []string) {
	refuse := func(format string, args ...any) { problems = append(problems, field+fmt.Sprintf(format, args...)) }

	switch image := strings.TrimSpace(c.Image); {
	case image == "":
		refuse(".image is required")
	case image != c.Image:
		refuse(".image has spaces around it")
	}
	if !slices.Contains([]v1.PullPolicy{v1.PullAlways, v1.PullIfNotPresent, v1.PullNever}, pullPolicy(c)) {
		refuse(".imagePullPolicy is %q, not Always, IfNotPresent or Never", c.ImagePullPolicy)
	}
	if c.WorkingDir != "" && !path.IsAbs(c.WorkingDir) {
		refuse(".workingDir must be an absolute path")
	}
	for i, port := range c.Ports {
		if port.HostPort != 0 && port.HostPort != port.ContainerPort {
			refuse(".ports[%d].hostPort must equal containerPort on the host's network", i)
		}
	}
	known := []v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory, v1.ResourceEphemeralStorage}
	for _, name := range slices.Sorted(maps.Keys(c.Resources.Limits)) {
		if !slices.Contains(known, name) {
			refuse(".resources.limits.%s cannot be enforced", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Resources.Requests)) {
		if !slices.Contains(known, name) {
			refuse(".resources.requests.%s cannot be provided", name)
		}
	}
	return problems
}
