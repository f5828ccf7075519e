package manifest

import (
	"math"
	"path"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podrig/podrig/contrib/kube/probes"
)

// validate does the part of an API server's checks that the agent relies on.
// Names become paths, so none may hold a separator.
func validate(pod *v1.Pod) error {
	var v validator
	meta, spec := field.NewPath("metadata"), field.NewPath("spec")
	v.format(meta.Child("name"), pod.Name, validation.IsDNS1123Subdomain)
	v.format(meta.Child("namespace"), pod.Namespace, validation.IsDNS1123Label)
	oneOf(&v, spec.Child("restartPolicy"), pod.Spec.RestartPolicy,
		v1.RestartPolicyAlways, v1.RestartPolicyOnFailure, v1.RestartPolicyNever)
	if g := pod.Spec.TerminationGracePeriodSeconds; g != nil && (*g < 0 || *g > math.MaxInt32) {
		v.add(field.Invalid(spec.Child("terminationGracePeriodSeconds"), *g, validation.InclusiveRangeError(0, math.MaxInt32)))
	}
	if len(pod.Spec.Containers) == 0 {
		v.add(field.Required(spec.Child("containers"), "a pod needs a container"))
	}
	v.volumes, v.containers = map[string]bool{}, map[string]bool{}
	for i, volume := range pod.Spec.Volumes {
		v.volume(spec.Child("volumes").Index(i), volume)
	}
	for i, c := range pod.Spec.InitContainers {
		v.container(spec.Child("initContainers").Index(i), c)
	}
	for i, c := range pod.Spec.Containers {
		v.container(spec.Child("containers").Index(i), c)
	}
	return v.errs.ToAggregate()
}

// maxProblems keeps the message for a huge, broken manifest readable.
const maxProblems = 10

type validator struct {
	errs                field.ErrorList
	volumes, containers map[string]bool
}

func (v *validator) add(err *field.Error) {
	if len(v.errs) < maxProblems {
		v.errs = append(v.errs, err)
	}
}

func (v *validator) format(at *field.Path, value string, problems func(string) []string) {
	if value == "" {
		v.add(field.Required(at, ""))
	} else if found := problems(value); len(found) > 0 {
		v.add(field.Invalid(at, value, found[0]))
	}
}

func (v *validator) uniqueName(at *field.Path, name string, seen map[string]bool) {
	v.format(at.Child("name"), name, validation.IsDNS1123Label)
	if seen[name] {
		v.add(field.Duplicate(at.Child("name"), name))
	}
	seen[name] = true
}

// oneOf lets an unset value pass.
func oneOf[T ~string](v *validator, at *field.Path, value T, allowed ...T) {
	if value != "" && !slices.Contains(allowed, value) {
		v.add(field.NotSupported(at, value, allowed))
	}
}

func absolute(p string) []string {
	if path.IsAbs(p) {
		return nil
	}
	return []string{"must be an absolute path"}
}

func (v *validator) volume(at *field.Path, volume v1.Volume) {
	v.uniqueName(at, volume.Name, v.volumes)
	if dir := volume.EmptyDir; dir != nil && dir.SizeLimit != nil && dir.SizeLimit.Sign() < 0 {
		v.add(field.Invalid(at.Child("emptyDir", "sizeLimit"), dir.SizeLimit.String(), "must not be negative"))
	}
	host := volume.HostPath
	if host == nil {
		return
	}
	if volume.EmptyDir != nil {
		v.add(field.Forbidden(at.Child("emptyDir"), "a volume has one type"))
	}
	v.format(at.Child("hostPath", "path"), host.Path, absolute)
	if host.Type != nil {
		oneOf(v, at.Child("hostPath", "type"), *host.Type, v1.HostPathDirectory, v1.HostPathDirectoryOrCreate,
			v1.HostPathFile, v1.HostPathFileOrCreate, v1.HostPathSocket, v1.HostPathCharDev, v1.HostPathBlockDev)
	}
}

func (v *validator) container(at *field.Path, c v1.Container) {
	v.uniqueName(at, c.Name, v.containers)
	oneOf(v, at.Child("imagePullPolicy"), c.ImagePullPolicy, v1.PullAlways, v1.PullIfNotPresent, v1.PullNever)
	for i, env := range c.Env {
		v.format(at.Child("env").Index(i).Child("name"), env.Name, validation.IsRelaxedEnvVarName)
	}
	for i, port := range c.Ports {
		if port.HostPort != 0 && port.HostPort != port.ContainerPort {
			v.add(field.Invalid(at.Child("ports").Index(i).Child("hostPort"), port.HostPort,
				"must equal containerPort on the host's network"))
		}
	}
	for i, mount := range c.VolumeMounts {
		at := at.Child("volumeMounts").Index(i)
		if !v.volumes[mount.Name] {
			v.add(field.NotFound(at.Child("name"), mount.Name))
		}
		v.format(at.Child("mountPath"), mount.MountPath, absolute)
	}
	v.resources(at.Child("resources"), c.Resources)
	for _, err := range probes.Validate(at, c) {
		v.add(err)
	}
}

func (v *validator) resources(at *field.Path, r v1.ResourceRequirements) {
	for name, limit := range r.Limits {
		if limit.Sign() < 0 {
			v.add(field.Invalid(at.Child("limits").Key(string(name)), limit.String(), "must not be negative"))
		}
	}
	for name, request := range r.Requests {
		if limit, ok := r.Limits[name]; request.Sign() < 0 || ok && request.Cmp(limit) > 0 {
			v.add(field.Invalid(at.Child("requests").Key(string(name)), request.String(), "must be between 0 and the limit"))
		}
	}
}
