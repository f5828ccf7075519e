//go:build unix

package cri

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/component-helpers/node/util/sysctl"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/pleg/podrun"
)

// knownCapabilities has all of Linux's. Runtimes skip any other name, so a typo would drop nothing.
var knownCapabilities = strings.Fields(`ALL AUDIT_CONTROL AUDIT_READ AUDIT_WRITE BLOCK_SUSPEND BPF CHECKPOINT_RESTORE
	CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID IPC_LOCK IPC_OWNER KILL LEASE LINUX_IMMUTABLE MAC_ADMIN MAC_OVERRIDE
	MKNOD NET_ADMIN NET_BIND_SERVICE NET_BROADCAST NET_RAW PERFMON SETFCAP SETGID SETPCAP SETUID SYSLOG SYS_ADMIN SYS_BOOT
	SYS_CHROOT SYS_MODULE SYS_NICE SYS_PACCT SYS_PTRACE SYS_RAWIO SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG WAKE_ALARM`)

// Validate implements [podrun.Validator], for a pod that package kube has converted.
func (n *Node) Validate(pod podrun.Pod[kube.Spec]) error {
	unconverted := func(c podrun.Container[kube.Spec]) bool { return valueOf(c.Spec.Container).Name != c.Name }
	if pod.Sandbox.Pod == nil || podID(pod.Sandbox.Pod) != pod.ID || slices.ContainsFunc(pod.Containers, unconverted) {
		return errors.New("cri: the pod does not match its kube.Specs; convert it with package kube")
	}
	return n.CheckPod(pod.Sandbox.Pod).ToAggregate()
}

// CheckPod names every field of a valid pod that this node cannot honour.
func (n *Node) CheckPod(pod *v1.Pod) field.ErrorList {
	c := checker{node: n, pod: pod, faults: kube.Environment{Objects: n.cfg.Objects}.CheckPod(pod)}
	spec := field.NewPath("spec")
	c.refuseIf(pod.Spec.HostUsers != nil && !*pod.Spec.HostUsers, spec.Child("hostUsers"), "user namespaces are not supported")
	c.refuseIf(valueOf(pod.Spec.RuntimeClassName) != "", spec.Child("runtimeClassName"), "only the runtime's default handler is supported")
	c.refuseIf(len(pod.Spec.ImagePullSecrets) > 0 && n.cfg.Credentials == nil, spec.Child("imagePullSecrets"), "this agent has no source of credentials")
	c.refuseIf(len(n.kernelHostname(pod)) > maxHostname+1, spec.Child("setHostnameAsFQDN"), "a hostname has at most 64 characters")
	if pod.Spec.Resources != nil {
		c.resources(*pod.Spec.Resources, spec.Child("resources"))
	}
	c.podSecurity(spec.Child("securityContext"))
	for i, volume := range pod.Spec.Volumes {
		path := spec.Child("volumes").Index(i)
		if volume.EmptyDir != nil {
			medium := volume.EmptyDir.Medium
			c.refuseIf(medium != "" && medium != v1.StorageMediumMemory, path.Child("emptyDir", "medium"), "only Memory is supported")
		} else if volume.HostPath == nil {
			c.refuseIf(n.cfg.Volumes == nil, path, "this agent supplies only emptyDir and hostPath volumes")
		}
	}
	for i := range pod.Spec.InitContainers {
		c.container(&pod.Spec.InitContainers[i], spec.Child("initContainers").Index(i))
	}
	for i := range pod.Spec.Containers {
		c.container(&pod.Spec.Containers[i], spec.Child("containers").Index(i))
	}
	return c.faults
}

type checker struct {
	node   *Node
	pod    *v1.Pod
	faults field.ErrorList
}

func (c *checker) refuseIf(fault bool, path *field.Path, why string) {
	if fault {
		c.faults = append(c.faults, field.Forbidden(path, why))
	}
}

func (c *checker) podSecurity(path *field.Path) {
	security := podSecurity(c.pod)
	c.profiles(security.SeccompProfile, security.AppArmorProfile, path)
	c.refuseIf(strictGroups(c.pod) && !c.node.features.strictGroups, path.Child("supplementalGroupsPolicy"), "the runtime cannot enforce Strict")
	for i, setting := range security.Sysctls {
		namespace, _, _ := sysctl.GetNamespace(setting.Name)
		own := namespace == sysctl.NetNamespace && !c.pod.Spec.HostNetwork || namespace == sysctl.IPCNamespace && !c.pod.Spec.HostIPC
		c.refuseIf(!own, path.Child("sysctls").Index(i), "it would change the whole node")
	}
}

func (c *checker) profiles(seccomp *v1.SeccompProfile, appArmor *v1.AppArmorProfile, path *field.Path) {
	if seccomp != nil && seccomp.Type == v1.SeccompProfileTypeLocalhost {
		local := filepath.IsLocal(valueOf(seccomp.LocalhostProfile))
		c.refuseIf(!local, path.Child("seccompProfile", "localhostProfile"), "it must be a path inside the folder of profiles")
	}
	if appArmor != nil && appArmor.Type != v1.AppArmorProfileTypeUnconfined {
		enabled, _ := os.ReadFile("/sys/module/apparmor/parameters/enabled")
		c.refuseIf(!strings.HasPrefix(string(enabled), "Y"), path.Child("appArmorProfile"), "the node has no AppArmor")
	}
}

func (c *checker) container(container *v1.Container, path *field.Path) {
	c.refuseIf(container.Image == "", path.Child("image"), "a container needs an image")
	c.refuseIf(container.Image != strings.TrimSpace(container.Image), path.Child("image"), "it has spaces around it")
	c.refuseIf(container.WorkingDir != "" && !filepath.IsAbs(container.WorkingDir), path.Child("workingDir"), "it must be an absolute path")
	c.refuseIf(len(container.VolumeDevices) > 0, path.Child("volumeDevices"), "block volumes are not supported")
	c.refuseIf(valueOf(container.Lifecycle).StopSignal != nil, path.Child("lifecycle", "stopSignal"), "only the image's stop signal is supported")
	c.resources(container.Resources, path.Child("resources"))
	for i, mount := range container.VolumeMounts {
		c.refuseIf(valueOf(mount.RecursiveReadOnly) == v1.RecursiveReadOnlyEnabled && !c.node.features.recursiveReadOnly,
			path.Child("volumeMounts").Index(i).Child("recursiveReadOnly"), "the runtime cannot enforce it")
	}

	security, path := ownSecurity(container), path.Child("securityContext")
	c.profiles(security.SeccompProfile, security.AppArmorProfile, path)
	c.refuseIf(valueOf(security.ProcMount) == v1.UnmaskedProcMount, path.Child("procMount"), "Unmasked needs a user namespace")
	c.capabilities(valueOf(security.Capabilities).Add, path.Child("capabilities", "add"))
	c.capabilities(valueOf(security.Capabilities).Drop, path.Child("capabilities", "drop"))
	// An API server copies this annotation to the field. For a file, nobody does.
	key := v1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix + container.Name
	c.refuseIf(c.pod.Annotations[key] != "" && security.AppArmorProfile == nil && podSecurity(c.pod).AppArmorProfile == nil,
		field.NewPath("metadata", "annotations").Key(key), "set securityContext.appArmorProfile instead")
}

func (c *checker) capabilities(capabilities []v1.Capability, path *field.Path) {
	for i, name := range capabilityNames(capabilities) {
		c.refuseIf(!slices.Contains(knownCapabilities, name), path.Index(i), "Linux has no such capability")
	}
}

// resources lets extended resources through, since admission counts them.
func (c *checker) resources(resources v1.ResourceRequirements, path *field.Path) {
	for _, name := range slices.Sorted(maps.Keys(resources.Limits)) {
		c.refuseIf(strings.HasPrefix(string(name), v1.ResourceHugePagesPrefix), path.Child("limits").Key(string(name)), "huge pages are not supported")
	}
}

// valueOf returns the zero value for nil.
func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

func allContainers(pod *v1.Pod) []v1.Container {
	return slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
}
