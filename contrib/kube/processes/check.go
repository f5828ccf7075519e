//go:build unix

package processes

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/pleg/podrun"
)

// Validate implements [podrun.Validator].
func (r *Runtime) Validate(pod podrun.Pod[kube.Spec]) error {
	if pod.Sandbox.Pod == nil {
		return errors.New("Sandbox.Pod is required")
	}
	return r.CheckPod(pod.Sandbox.Pod).ToAggregate()
}

// CheckPod names every field that only a container could honour: mounts and devices, limits,
// security contexts, host names and DNS, a mapped port, a terminal and termination messages.
// A container needs a command. An emptyDir on disk and a hostPath are prepared, but not mounted.
func (r *Runtime) CheckPod(pod *v1.Pod) field.ErrorList {
	f := refusals(r.env.CheckPod(pod))
	at, spec := field.NewPath("spec"), &pod.Spec
	f.refuse(at.Child("hostname"), spec.Hostname != "")
	f.refuse(at.Child("hostnameOverride"), spec.HostnameOverride != nil)
	f.refuse(at.Child("subdomain"), spec.Subdomain != "")
	f.refuse(at.Child("hostAliases"), len(spec.HostAliases) > 0)
	f.refuse(at.Child("dnsConfig"), spec.DNSConfig != nil)
	f.refuse(at.Child("hostUsers"), spec.HostUsers != nil && !*spec.HostUsers)
	f.refuse(at.Child("runtimeClassName"), spec.RuntimeClassName != nil)
	refuseEach(&f, at.Child("securityContext"), spec.SecurityContext)
	if spec.Resources != nil {
		refuseEach(&f, at.Child("resources", "limits"), &spec.Resources.Limits)
	}
	for i, volume := range spec.Volumes {
		onDisk := volume.EmptyDir != nil && volume.EmptyDir.Medium == ""
		f.refuse(at.Child("volumes").Index(i), !onDisk && volume.HostPath == nil)
	}
	for i := range spec.InitContainers {
		f.container(at.Child("initContainers").Index(i), &spec.InitContainers[i])
	}
	for i := range spec.Containers {
		f.container(at.Child("containers").Index(i), &spec.Containers[i])
	}
	return field.ErrorList(f)
}

type refusals field.ErrorList

func (f *refusals) refuse(at *field.Path, given bool) {
	if given {
		*f = append(*f, field.Forbidden(at, "the process runtime cannot honour it"))
	}
}

// refuseEach refuses all that is set in a struct or a map.
func refuseEach[T any](f *refusals, at *field.Path, value *T) {
	if value == nil {
		return
	}
	set, err := runtime.DefaultUnstructuredConverter.ToUnstructured(value)
	f.refuse(at, err != nil)
	for _, name := range slices.Sorted(maps.Keys(set)) {
		f.refuse(at.Child(name), true)
	}
}

func (f *refusals) container(at *field.Path, c *v1.Container) {
	if len(c.Command) == 0 {
		*f = append(*f, field.Required(at.Child("command"), "the process runtime has no images"))
	}
	f.refuse(at.Child("volumeMounts"), len(c.VolumeMounts) > 0)
	f.refuse(at.Child("volumeDevices"), len(c.VolumeDevices) > 0)
	f.refuse(at.Child("stdin"), c.Stdin)
	f.refuse(at.Child("tty"), c.TTY)
	f.refuse(at.Child("lifecycle", "stopSignal"), c.Lifecycle != nil && c.Lifecycle.StopSignal != nil)
	f.refuse(at.Child("terminationMessagePath"), cmp.Or(c.TerminationMessagePath, v1.TerminationMessagePathDefault) != v1.TerminationMessagePathDefault)
	f.refuse(at.Child("terminationMessagePolicy"), c.TerminationMessagePolicy == v1.TerminationMessageFallbackToLogsOnError)
	refuseEach(f, at.Child("securityContext"), c.SecurityContext)
	refuseEach(f, at.Child("resources", "limits"), &c.Resources.Limits)
	for i, port := range c.Ports {
		f.refuse(at.Child("ports").Index(i).Child("hostPort"), port.HostPort != 0 && port.HostPort != port.ContainerPort)
	}
}
