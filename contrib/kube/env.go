package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podrig/podrig/eviction"
)

// Objects supplies the Secrets and ConfigMaps that pods' variables name. The error for one
// that does not exist is the API server's NotFound, or wraps [fs.ErrNotExist].
type Objects interface {
	Secret(ctx context.Context, namespace, name string) (*v1.Secret, error)
	ConfigMap(ctx context.Context, namespace, name string) (*v1.ConfigMap, error)
}

// Environment is what a container's variables can refer to, beside its pod.
type Environment struct {
	// PodIPs are the sandbox's addresses. A pod with none has the node's.
	PodIPs []string
	// HostIPs are the node's addresses.
	HostIPs []string
	// Allocatable stands in for a limit that neither the container nor its pod sets.
	Allocatable eviction.Resources
	// Objects may be nil. Then no Secret or ConfigMap exists.
	Objects Objects
}

// Resolve returns a copy of c that is ready to start. Its Env holds each variable once, with
// its final value, its EnvFrom is empty, and $(VAR) is expanded in its command, its args and
// its mounts' subPathExpr, which becomes their subPath.
//
// A variable sees those before it, and an unknown reference stays as it is. References may
// add up to 4 MiB. The result holds the values of Secrets, so do not store or log it. An error
// holds none; a kubelet shows it as CreateContainerConfigError.
func (e Environment) Resolve(ctx context.Context, pod *v1.Pod, c *v1.Container) (*v1.Container, error) {
	c = c.DeepCopy()
	x := expander{vars: map[string]string{}}
	var names []string
	set := func(name, value string) {
		if _, known := x.vars[name]; !known {
			names = append(names, name)
		}
		x.vars[name] = value
	}
	for i, from := range c.EnvFrom {
		data, err := e.allOf(ctx, pod.Namespace, from)
		if err != nil {
			return nil, fmt.Errorf("envFrom[%d]: %w", i, err)
		}
		for _, key := range slices.Sorted(maps.Keys(data)) {
			set(from.Prefix+key, data[key])
		}
	}
	for _, variable := range c.Env {
		if variable.ValueFrom == nil {
			set(variable.Name, x.expand(variable.Value))
			continue
		}
		value, found, err := e.valueFrom(ctx, pod, c, variable.ValueFrom)
		if err != nil {
			return nil, fmt.Errorf("env %s: %w", variable.Name, err)
		}
		if found {
			x.added += len(value) // many variables may name one large annotation
			set(variable.Name, value)
		}
	}

	c.Env, c.EnvFrom = nil, nil
	for _, name := range names {
		c.Env = append(c.Env, v1.EnvVar{Name: name, Value: x.vars[name]})
	}
	c.Command, c.Args = x.expandAll(c.Command), x.expandAll(c.Args)
	for i := range c.VolumeMounts {
		if err := resolveSubPath(&c.VolumeMounts[i], &x); err != nil {
			return nil, fmt.Errorf("volumeMounts[%d].subPathExpr: %w", i, err)
		}
	}
	return c, x.err()
}

// CheckPod names the variables that can never be resolved, since there are no Objects.
func (e Environment) CheckPod(pod *v1.Pod) field.ErrorList {
	if e.Objects != nil {
		return nil
	}
	const why = "this agent has no Secrets or ConfigMaps"
	var f faults
	check := func(list *field.Path, containers []v1.Container) {
		for i, c := range containers {
			for j, from := range c.EnvFrom {
				at := list.Index(i).Child("envFrom").Index(j)
				f.forbid(at, from.SecretRef != nil && !isTrue(from.SecretRef.Optional), why)
				f.forbid(at, from.ConfigMapRef != nil && !isTrue(from.ConfigMapRef.Optional), why)
			}
			for j, variable := range c.Env {
				if from := variable.ValueFrom; from != nil {
					at := list.Index(i).Child("env").Index(j).Child("valueFrom")
					f.forbid(at, from.SecretKeyRef != nil && !isTrue(from.SecretKeyRef.Optional), why)
					f.forbid(at, from.ConfigMapKeyRef != nil && !isTrue(from.ConfigMapKeyRef.Optional), why)
				}
			}
		}
	}
	check(field.NewPath("spec", "initContainers"), pod.Spec.InitContainers)
	check(field.NewPath("spec", "containers"), pod.Spec.Containers)
	return f.errs
}

func resolveSubPath(mount *v1.VolumeMount, x *expander) error {
	if mount.SubPathExpr == "" {
		return nil
	}
	missed := x.missed
	mount.SubPath, mount.SubPathExpr = x.expand(mount.SubPathExpr), ""
	// With no value, the container would get the whole volume, or a folder that others share.
	if x.missed > missed {
		return errors.New("a variable has no value")
	}
	if !staysInside(mount.SubPath) {
		return errors.New("it leads out of the volume")
	}
	return nil
}

func staysInside(path string) bool {
	return !strings.HasPrefix(path, "/") && !slices.Contains(strings.Split(path, "/"), "..")
}

func (e Environment) valueFrom(ctx context.Context, pod *v1.Pod, c *v1.Container, from *v1.EnvVarSource) (value string, found bool, err error) {
	var object v1.EnvFromSource
	var key string
	var optional *bool
	switch {
	case from.FieldRef != nil:
		value, err = e.fieldRef(pod, from.FieldRef.FieldPath)
		return value, true, err
	case from.ResourceFieldRef != nil:
		value, err = e.resourceFieldRef(pod, c, from.ResourceFieldRef)
		return value, true, err
	case from.SecretKeyRef != nil:
		key, optional = from.SecretKeyRef.Key, from.SecretKeyRef.Optional
		object.SecretRef = &v1.SecretEnvSource{LocalObjectReference: from.SecretKeyRef.LocalObjectReference, Optional: optional}
	case from.ConfigMapKeyRef != nil:
		key, optional = from.ConfigMapKeyRef.Key, from.ConfigMapKeyRef.Optional
		object.ConfigMapRef = &v1.ConfigMapEnvSource{LocalObjectReference: from.ConfigMapKeyRef.LocalObjectReference, Optional: optional}
	}
	data, err := e.allOf(ctx, pod.Namespace, object)
	if value, found = data[key]; err == nil && !found && !isTrue(optional) {
		err = fmt.Errorf("there is no key %s", key)
	}
	return value, found, err
}

// allOf returns the data of a Secret or ConfigMap. A missing one that is optional has none.
func (e Environment) allOf(ctx context.Context, namespace string, from v1.EnvFromSource) (map[string]string, error) {
	objects := cmp.Or[Objects](e.Objects, noObjects{})
	switch {
	case from.SecretRef != nil:
		secret, err := objects.Secret(ctx, namespace, from.SecretRef.Name)
		if err != nil {
			return nil, unlessOptional(err, from.SecretRef.Optional)
		}
		data := make(map[string]string, len(secret.Data))
		for key, value := range secret.Data {
			data[key] = string(value)
		}
		return data, nil
	case from.ConfigMapRef != nil:
		configMap, err := objects.ConfigMap(ctx, namespace, from.ConfigMapRef.Name)
		if err != nil {
			return nil, unlessOptional(err, from.ConfigMapRef.Optional)
		}
		return configMap.Data, nil
	}
	return nil, errors.New("its source is not supported")
}

func unlessOptional(err error, optional *bool) error {
	if isTrue(optional) && (apierrors.IsNotFound(err) || errors.Is(err, fs.ErrNotExist)) {
		return nil
	}
	return err
}

func isTrue(b *bool) bool { return b != nil && *b }

type noObjects struct{}

func (noObjects) Secret(_ context.Context, _, name string) (*v1.Secret, error) {
	return nil, fmt.Errorf("this agent has no Secrets, so none named %s: %w", name, fs.ErrNotExist)
}

func (noObjects) ConfigMap(_ context.Context, _, name string) (*v1.ConfigMap, error) {
	return nil, fmt.Errorf("this agent has no ConfigMaps, so none named %s: %w", name, fs.ErrNotExist)
}

// fieldRef returns what a fieldRef names, such as metadata.name or status.podIP.
func (e Environment) fieldRef(pod *v1.Pod, path string) (string, error) {
	if inside, ok := strings.CutSuffix(path, "']"); ok {
		if key, ok := strings.CutPrefix(inside, "metadata.labels['"); ok {
			return pod.Labels[key], nil
		}
		if key, ok := strings.CutPrefix(inside, "metadata.annotations['"); ok {
			return pod.Annotations[key], nil
		}
	}
	podIPs := e.PodIPs
	if len(podIPs) == 0 {
		podIPs = e.HostIPs
	}
	switch path {
	case "metadata.name":
		return pod.Name, nil
	case "metadata.namespace":
		return pod.Namespace, nil
	case "metadata.uid":
		return string(pod.UID), nil
	case "spec.nodeName":
		return pod.Spec.NodeName, nil
	case "spec.serviceAccountName":
		return pod.Spec.ServiceAccountName, nil
	case "status.podIP":
		return cmp.Or(podIPs...), nil
	case "status.podIPs":
		return strings.Join(podIPs, ","), nil
	case "status.hostIP":
		return cmp.Or(e.HostIPs...), nil
	case "status.hostIPs":
		return strings.Join(e.HostIPs, ","), nil
	}
	return "", errors.New("no variable can name that field")
}

// resourceFieldRef returns what a resourceFieldRef of container c names, in units of its divisor and rounded up.
func (e Environment) resourceFieldRef(pod *v1.Pod, c *v1.Container, ref *v1.ResourceFieldSelector) (string, error) {
	if ref.ContainerName != "" {
		c = nil
		for other := range allContainers(&pod.Spec) {
			if other.Name == ref.ContainerName {
				c = other
			}
		}
	}
	if c == nil {
		return "", errors.New("the pod has no container of that name")
	}
	kind, text, _ := strings.Cut(ref.Resource, ".")
	name := v1.ResourceName(text)
	if kind != "limits" && kind != "requests" || !isPodLevel(name) && name != v1.ResourceEphemeralStorage {
		return "", errors.New("want limits. or requests., and then cpu, memory, ephemeral-storage or hugepages-SIZE")
	}
	units := func(list v1.ResourceList) int64 { return EvictionResources(list)[eviction.Resource(name)] }
	amount := units(containerRequests(c))
	if kind == "limits" {
		podLevel := cmp.Or(pod.Spec.Resources, &v1.ResourceRequirements{})
		amount = cmp.Or(units(c.Resources.Limits), units(podLevel.Limits), e.Allocatable[eviction.Resource(name)])
	}
	divisor := cmp.Or(units(v1.ResourceList{name: ref.Divisor}), units(v1.ResourceList{name: resource.MustParse("1")}))
	return strconv.FormatInt(amount/divisor+min(amount%divisor, 1), 10), nil
}
