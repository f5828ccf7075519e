//go:build unix

package cri

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/node/util/sysctl"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Over CRI, a path that is not listed is open. These are Kubernetes' defaults.
var (
	readOnlyPaths = []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
	maskedPaths   = sync.OnceValue(func() []string {
		throttles, _ := filepath.Glob("/sys/devices/system/cpu/cpu*/thermal_throttle")
		return append(throttles,
			"/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/latency_stats",
			"/proc/sched_debug", "/proc/scsi", "/proc/timer_list", "/proc/timer_stats",
			"/sys/devices/virtual/powercap", "/sys/firmware")
	})
)

func podSecurity(pod *v1.Pod) *v1.PodSecurityContext {
	return cmp.Or(pod.Spec.SecurityContext, &v1.PodSecurityContext{})
}

func ownSecurity(c *v1.Container) *v1.SecurityContext {
	return cmp.Or(c.SecurityContext, &v1.SecurityContext{})
}

func sandboxSecurity(pod *v1.Pod) *runtimeapi.LinuxSandboxSecurityContext {
	shared := podSecurity(pod)
	security := &runtimeapi.LinuxSandboxSecurityContext{
		NamespaceOptions:   namespaces(pod),
		SelinuxOptions:     seLinux(shared.SELinuxOptions),
		SupplementalGroups: groups(shared),
		Seccomp:            &runtimeapi.SecurityProfile{ProfileType: runtimeapi.SecurityProfile_RuntimeDefault},
		// Only a privileged sandbox may hold a privileged container.
		Privileged: slices.ContainsFunc(allContainers(pod), func(c v1.Container) bool { return valueOf(ownSecurity(&c).Privileged) }),
	}
	if shared.RunAsUser != nil { // runtimes refuse a group without a user
		security.RunAsUser, security.RunAsGroup = int64Value(shared.RunAsUser), int64Value(shared.RunAsGroup)
	}
	return security
}

func sysctls(pod *v1.Pod) map[string]string {
	values := map[string]string{}
	for _, setting := range podSecurity(pod).Sysctls {
		values[sysctl.NormalizeName(setting.Name)] = setting.Value
	}
	return values
}

// containerSecurity fails if the container must not run as its user.
func (n *Node) containerSecurity(pod *v1.Pod, c *v1.Container, image *runtimeapi.Image) (*runtimeapi.LinuxContainerSecurityContext, error) {
	own, shared := ownSecurity(c), podSecurity(pod)
	user := cmp.Or(own.RunAsUser, shared.RunAsUser)
	if valueOf(cmp.Or(own.RunAsNonRoot, shared.RunAsNonRoot)) {
		if err := checkNonRoot(user, image); err != nil {
			return nil, err
		}
	}
	security := &runtimeapi.LinuxContainerSecurityContext{
		NamespaceOptions:   namespaces(pod),
		RunAsUser:          int64Value(user),
		RunAsGroup:         int64Value(cmp.Or(own.RunAsGroup, shared.RunAsGroup)),
		SupplementalGroups: groups(shared),
		Privileged:         valueOf(own.Privileged),
		ReadonlyRootfs:     valueOf(own.ReadOnlyRootFilesystem),
		NoNewPrivs:         own.AllowPrivilegeEscalation != nil && !*own.AllowPrivilegeEscalation,
		SelinuxOptions:     seLinux(cmp.Or(own.SELinuxOptions, shared.SELinuxOptions)),
		Seccomp:            &runtimeapi.SecurityProfile{ProfileType: runtimeapi.SecurityProfile_Unconfined},
		MaskedPaths:        maskedPaths(),
		ReadonlyPaths:      readOnlyPaths,
	}
	if security.RunAsGroup != nil && user == nil { // runtimes refuse a group without a user
		if security.RunAsUsername = image.GetUsername(); security.RunAsUsername == "" {
			security.RunAsUser = &runtimeapi.Int64Value{Value: image.GetUid().GetValue()}
		}
	}
	if strictGroups(pod) {
		security.SupplementalGroupsPolicy = runtimeapi.SupplementalGroupsPolicy_Strict
	}
	if own.Capabilities != nil {
		security.Capabilities = &runtimeapi.Capability{
			AddCapabilities: capabilityNames(own.Capabilities.Add), DropCapabilities: capabilityNames(own.Capabilities.Drop),
		}
	}
	if seccomp := cmp.Or(own.SeccompProfile, shared.SeccompProfile); seccomp != nil {
		security.Seccomp.ProfileType = profileType(seccomp.Type)
		if seccomp.Type == v1.SeccompProfileTypeLocalhost {
			security.Seccomp.LocalhostRef = filepath.Join(n.state.Path(), "seccomp", valueOf(seccomp.LocalhostProfile))
		}
	}
	if appArmor := cmp.Or(own.AppArmorProfile, shared.AppArmorProfile); appArmor != nil {
		security.Apparmor = &runtimeapi.SecurityProfile{ProfileType: profileType(appArmor.Type), LocalhostRef: valueOf(appArmor.LocalhostProfile)}
	}
	return security, nil
}

func checkNonRoot(user *int64, image *runtimeapi.Image) error {
	switch {
	case user != nil && *user == 0:
		return errors.New("runAsNonRoot is set, and runAsUser is 0")
	case user != nil:
		return nil
	case image.GetUsername() != "":
		return fmt.Errorf("runAsNonRoot is set, and the image's user %.100q is no number, so it may be root; set runAsUser", image.GetUsername())
	case image.GetUid().GetValue() == 0:
		return errors.New("runAsNonRoot is set, and the image runs as root; set runAsUser")
	}
	return nil
}

func namespaces(pod *v1.Pod) *runtimeapi.NamespaceOption {
	modes := &runtimeapi.NamespaceOption{Pid: runtimeapi.NamespaceMode_CONTAINER} // the others are the pod's
	if pod.Spec.HostNetwork {
		modes.Network = runtimeapi.NamespaceMode_NODE
	}
	if pod.Spec.HostIPC {
		modes.Ipc = runtimeapi.NamespaceMode_NODE
	}
	if pod.Spec.HostPID {
		modes.Pid = runtimeapi.NamespaceMode_NODE
	} else if valueOf(pod.Spec.ShareProcessNamespace) {
		modes.Pid = runtimeapi.NamespaceMode_POD
	}
	return modes
}

func groups(shared *v1.PodSecurityContext) []int64 {
	if shared.FSGroup == nil {
		return shared.SupplementalGroups
	}
	return append([]int64{*shared.FSGroup}, shared.SupplementalGroups...)
}

func strictGroups(pod *v1.Pod) bool {
	return valueOf(podSecurity(pod).SupplementalGroupsPolicy) == v1.SupplementalGroupsPolicyStrict
}

// capabilityNames takes off the prefix that podman writes. containerd would add a second one,
// and then neither add nor drop the capability.
func capabilityNames(capabilities []v1.Capability) (names []string) {
	for _, capability := range capabilities {
		names = append(names, strings.TrimPrefix(strings.ToUpper(string(capability)), "CAP_"))
	}
	return names
}

// profileType converts the type of a seccomp or AppArmor profile, which has the same name in CRI.
func profileType[T ~string](name T) runtimeapi.SecurityProfile_ProfileType {
	return runtimeapi.SecurityProfile_ProfileType(runtimeapi.SecurityProfile_ProfileType_value[string(name)])
}

func seLinux(options *v1.SELinuxOptions) *runtimeapi.SELinuxOption {
	if options == nil {
		return nil
	}
	return &runtimeapi.SELinuxOption{User: options.User, Role: options.Role, Type: options.Type, Level: options.Level}
}

func int64Value(value *int64) *runtimeapi.Int64Value {
	if value == nil {
		return nil
	}
	return &runtimeapi.Int64Value{Value: *value}
}
