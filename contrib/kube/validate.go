package kube

import (
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const unsupported = "podrig does not support it"

// The fields of a PodSpec that this package or a runtime reads, and those that can have no
// effect on a node, since they are for the scheduler or the API server.
const (
	readPodFields = `volumes initContainers containers restartPolicy terminationGracePeriodSeconds activeDeadlineSeconds
		nodeSelector affinity nodeName os serviceAccountName serviceAccount tolerations priorityClassName priority
		preemptionPolicy overhead readinessGates resources `
	sandboxFields = `dnsPolicy dnsConfig hostNetwork hostPID hostIPC hostUsers shareProcessNamespace securityContext
		imagePullSecrets hostname hostnameOverride subdomain setHostnameAsFQDN hostAliases runtimeClassName `
	inertPodFields = `schedulerName schedulingGroup topologySpreadConstraints automountServiceAccountToken enableServiceLinks `
)

// maxContainers is far above real use. Some work for a pod grows with the square of their number.
const maxContainers = 500

// validator makes those of an API server's checks on which running a pod relies. It takes a
// pod with its defaults. Names become paths, so none may hold a separator.
type validator struct {
	faults
	pod                                *v1.Pod
	volumes, containerNames, hostPorts map[string]bool
	expansion                          expander // of all containers together
}

func validate(pod *v1.Pod) faults {
	v := validator{pod: pod, volumes: map[string]bool{}, containerNames: map[string]bool{}, hostPorts: map[string]bool{}}
	meta, at, spec := field.NewPath("metadata"), field.NewPath("spec"), &pod.Spec
	v.format(meta.Child("name"), pod.Name, validation.IsDNS1123Subdomain)
	v.format(meta.Child("namespace"), pod.Namespace, validation.IsDNS1123Label)

	only(&v.faults, at, spec, unsupported, readPodFields+sandboxFields+inertPodFields)
	oneOf(&v.faults, at.Child("restartPolicy"), &spec.RestartPolicy, v1.RestartPolicyAlways, v1.RestartPolicyOnFailure, v1.RestartPolicyNever)
	oneOf(&v.faults, at.Child("preemptionPolicy"), spec.PreemptionPolicy, v1.PreemptLowerPriority, v1.PreemptNever)
	v.atLeast(at.Child("terminationGracePeriodSeconds"), spec.TerminationGracePeriodSeconds, 0)
	v.atLeast(at.Child("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds, 1)
	for i, gate := range spec.ReadinessGates {
		v.format(at.Child("readinessGates").Index(i).Child("conditionType"), string(gate.ConditionType), validation.IsQualifiedName)
	}
	if spec.Resources != nil {
		v.resources(at.Child("resources"), spec.Resources)
	}
	v.network(at, spec)
	v.podSecurity(at.Child("securityContext"), spec.SecurityContext)
	for i, volume := range spec.Volumes {
		v.volume(at.Child("volumes").Index(i), volume)
	}

	if len(spec.Containers) == 0 {
		v.add(field.Required(at.Child("containers"), "a pod needs a container"))
	}
	for i := range spec.InitContainers {
		v.container(at.Child("initContainers").Index(i), &spec.InitContainers[i], !restartsAlways(&spec.InitContainers[i]))
	}
	for i := range spec.Containers {
		v.container(at.Child("containers").Index(i), &spec.Containers[i], false)
	}
	v.forbid(at.Child("containers"), v.expansion.err() != nil, errOverExpanded.Error())
	return v.faults
}

// network checks what ends up in the lines of /etc/hosts and /etc/resolv.conf.
func (v *validator) network(at *field.Path, spec *v1.PodSpec) {
	v.optional(at.Child("hostname"), spec.Hostname, validation.IsDNS1123Label)
	v.optional(at.Child("subdomain"), spec.Subdomain, validation.IsDNS1123Label)
	if spec.HostnameOverride != nil {
		v.format(at.Child("hostnameOverride"), *spec.HostnameOverride, validation.IsDNS1123Subdomain)
	}
	v.forbid(at.Child("shareProcessNamespace"), spec.HostPID && isTrue(spec.ShareProcessNamespace), "the pod has hostPID")
	for i, alias := range spec.HostAliases {
		at := at.Child("hostAliases").Index(i)
		v.format(at.Child("ip"), alias.IP, isAddress)
		for j, name := range alias.Hostnames {
			v.format(at.Child("hostnames").Index(j), name, validation.IsDNS1123Subdomain)
		}
	}
	oneOf(&v.faults, at.Child("dnsPolicy"), &spec.DNSPolicy, v1.DNSClusterFirst, v1.DNSClusterFirstWithHostNet, v1.DNSDefault, v1.DNSNone)
	dns, at := spec.DNSConfig, at.Child("dnsConfig")
	if spec.DNSPolicy == v1.DNSNone && (dns == nil || len(dns.Nameservers) == 0) {
		v.add(field.Required(at.Child("nameservers"), "the dnsPolicy is None"))
	}
	if dns == nil {
		return
	}
	for i, server := range dns.Nameservers {
		v.format(at.Child("nameservers").Index(i), server, isAddress)
	}
	for i, domain := range dns.Searches {
		v.format(at.Child("searches").Index(i), domain, isOneWord)
	}
	for i, option := range dns.Options {
		v.format(at.Child("options").Index(i).Child("name"), option.Name, isOneWord)
		if option.Value != nil {
			v.optional(at.Child("options").Index(i).Child("value"), *option.Value, isOneWord)
		}
	}
}

func (v *validator) podSecurity(at *field.Path, s *v1.PodSecurityContext) {
	if s == nil {
		return
	}
	v.atLeast(at.Child("runAsUser"), s.RunAsUser, 0)
	v.atLeast(at.Child("runAsGroup"), s.RunAsGroup, 0)
	v.atLeast(at.Child("fsGroup"), s.FSGroup, 0)
	for i, group := range s.SupplementalGroups {
		v.atLeast(at.Child("supplementalGroups").Index(i), &group, 0)
	}
	oneOf(&v.faults, at.Child("supplementalGroupsPolicy"), s.SupplementalGroupsPolicy, v1.SupplementalGroupsPolicyMerge, v1.SupplementalGroupsPolicyStrict)
	oneOf(&v.faults, at.Child("fsGroupChangePolicy"), s.FSGroupChangePolicy, v1.FSGroupChangeAlways, v1.FSGroupChangeOnRootMismatch)
	v.profiles(at, s.SeccompProfile, s.AppArmorProfile)
}

func (v *validator) profiles(at *field.Path, seccomp *v1.SeccompProfile, appArmor *v1.AppArmorProfile) {
	check := func(at *field.Path, kind string, local *string) {
		oneOf(&v.faults, at.Child("type"), &kind, "RuntimeDefault", "Unconfined", "Localhost")
		switch at := at.Child("localhostProfile"); {
		case kind != "Localhost":
			v.forbid(at, local != nil, "the type is not Localhost")
		case local == nil:
			v.add(field.Required(at, "the type is Localhost"))
		}
	}
	if seccomp != nil {
		check(at.Child("seccompProfile"), string(seccomp.Type), seccomp.LocalhostProfile)
		if seccomp.LocalhostProfile != nil {
			v.format(at.Child("seccompProfile", "localhostProfile"), *seccomp.LocalhostProfile, isInside)
		}
	}
	if appArmor != nil {
		check(at.Child("appArmorProfile"), string(appArmor.Type), appArmor.LocalhostProfile)
	}
}

func (v *validator) volume(at *field.Path, volume v1.Volume) {
	v.format(at.Child("name"), volume.Name, validation.IsDNS1123Label)
	v.unique(at.Child("name"), volume.Name, v.volumes)
	exactlyOne(&v.faults, at, &volume.VolumeSource)
	if dir := volume.EmptyDir; dir != nil {
		only(&v.faults, at.Child("emptyDir"), dir, unsupported, "medium sizeLimit")
		v.forbid(at.Child("emptyDir", "sizeLimit"), dir.SizeLimit != nil && dir.SizeLimit.Sign() < 0, "must not be negative")
	}
	if host := volume.HostPath; host != nil {
		v.format(at.Child("hostPath", "path"), host.Path, isAbsolute)
		oneOf(&v.faults, at.Child("hostPath", "type"), host.Type, v1.HostPathUnset, v1.HostPathDirectory, v1.HostPathDirectoryOrCreate,
			v1.HostPathFile, v1.HostPathFileOrCreate, v1.HostPathSocket, v1.HostPathCharDev, v1.HostPathBlockDev)
	}
}

func (v *validator) resources(at *field.Path, r *v1.ResourceRequirements) {
	only(&v.faults, at, r, unsupported, "limits requests")
	for _, name := range sortedKeys(r.Limits) {
		limit := r.Limits[name]
		v.forbid(at.Child("limits").Key(string(name)), limit.Sign() < 0, "must not be negative")
	}
	for _, name := range sortedKeys(r.Requests) {
		request := r.Requests[name]
		limit, limited := r.Limits[name]
		v.forbid(at.Child("requests").Key(string(name)), request.Sign() < 0 || limited && request.Cmp(limit) > 0, "must be between 0 and the limit")
	}
}

func sortedKeys[K ~string, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

func unless(good bool, problem string) []string {
	if good {
		return nil
	}
	return []string{problem}
}

func isAbsolute(p string) []string { return unless(path.IsAbs(p), "must be an absolute path") }

func isInside(p string) []string { return unless(staysInside(p), "must be a relative path with no ..") }

func isOneWord(s string) []string {
	return unless(!strings.ContainsAny(s, " \t\r\n"), "must have no spaces")
}

func isAddress(s string) []string {
	address, err := netip.ParseAddr(s)
	return unless(err == nil && address.Zone() == "", "must be an IP address")
}
