package containers

import (
	v1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/contrib/internal/engine"
	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
)

// The kernel's units and bounds for CPU time.
const (
	sharesPerCPU, minShares, maxShares = 1024, 2, 1 << 18
	periodMicros, minQuotaMicros       = 100_000, 1000
)

// labels leaves the pod's own out, so that no manifest can claim another owner.
// The names are those that crictl shows.
func (e *Engine) labels(pod *v1.Pod) map[string]string {
	return map[string]string{
		OwnerLabel:                    e.owner,
		cri.PodUIDLabel:               string(pod.UID),
		"io.kubernetes.pod.name":      pod.Name,
		"io.kubernetes.pod.namespace": pod.Namespace,
	}
}

func namespaces() *runtimeapi.NamespaceOption {
	return &runtimeapi.NamespaceOption{
		Network: runtimeapi.NamespaceMode_NODE,
		Pid:     runtimeapi.NamespaceMode_CONTAINER,
		Ipc:     runtimeapi.NamespaceMode_POD,
	}
}

func (e *Engine) sandboxConfig(s engine.Sandbox) *runtimeapi.PodSandboxConfig {
	return &runtimeapi.PodSandboxConfig{
		Metadata: &runtimeapi.PodSandboxMetadata{
			Name: s.Pod.Name, Namespace: s.Pod.Namespace, Uid: string(s.Pod.UID), Attempt: uint32(s.Attempt),
		},
		LogDirectory: s.LogDir,
		Labels:       e.labels(s.Pod),
		Linux: &runtimeapi.LinuxPodSandboxConfig{
			CgroupParent:    e.podCgroup(pleg.PodID(s.Pod.UID)),
			SecurityContext: &runtimeapi.LinuxSandboxSecurityContext{NamespaceOptions: namespaces()},
		},
	}
}

func (e *Engine) containerConfig(c engine.Container, image string) *runtimeapi.ContainerConfig {
	config := &runtimeapi.ContainerConfig{
		Metadata:   &runtimeapi.ContainerMetadata{Name: c.Spec.Name, Attempt: uint32(c.Attempt)},
		Image:      &runtimeapi.ImageSpec{Image: image, UserSpecifiedImage: c.Spec.Image},
		Command:    c.Spec.Command,
		Args:       c.Spec.Args,
		WorkingDir: c.Spec.WorkingDir,
		Labels:     e.labels(c.Sandbox.Pod),
		LogPath:    c.LogFile,
		Linux: &runtimeapi.LinuxContainerConfig{
			Resources:       resources(c.Spec.Resources, c.OOMScoreAdj),
			SecurityContext: securityContext(),
		},
	}
	config.Labels["io.kubernetes.container.name"] = c.Spec.Name
	if e.cgroups.Unified() {
		// The kernel then kills a whole container, and leaves none half alive.
		config.Linux.Resources.Unified = map[string]string{"memory.oom.group": "1"}
	}
	for _, env := range c.Spec.Env {
		variable := &runtimeapi.KeyValue{Key: env.Name}
		setText(&variable.Value, env.Value)
		config.Envs = append(config.Envs, variable)
	}
	for _, m := range c.Mounts {
		config.Mounts = append(config.Mounts, &runtimeapi.Mount{HostPath: m.HostPath, ContainerPath: m.ContainerPath, Readonly: m.ReadOnly})
	}
	return config
}

// setText fills a field that is a string in cri-api v0.36 and bytes in v0.37,
// either of which a consumer's module may select.
func setText[T string | []byte](field *T, text string) { *field = T(text) }

// securityContext hides what Kubernetes does by default. Over CRI, a path that
// is not listed is open.
func securityContext() *runtimeapi.LinuxContainerSecurityContext {
	return &runtimeapi.LinuxContainerSecurityContext{
		NamespaceOptions: namespaces(),
		MaskedPaths: []string{
			"/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/latency_stats",
			"/proc/sched_debug", "/proc/scsi", "/proc/timer_list", "/proc/timer_stats",
			"/sys/devices/virtual/powercap", "/sys/firmware",
		},
		ReadonlyPaths: []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"},
	}
}

func resources(r v1.ResourceRequirements, oomScoreAdj int) *runtimeapi.LinuxContainerResources {
	request, ok := r.Requests[v1.ResourceCPU]
	if !ok {
		request = *r.Limits.Cpu()
	}
	linux := &runtimeapi.LinuxContainerResources{
		CpuShares:          cpuShares(request.MilliValue()),
		MemoryLimitInBytes: r.Limits.Memory().Value(),
		OomScoreAdj:        int64(oomScoreAdj),
	}
	if limit := r.Limits.Cpu().MilliValue(); limit > 0 {
		linux.CpuPeriod, linux.CpuQuota = periodMicros, max(limit*periodMicros/1000, minQuotaMicros)
	}
	return linux
}

// podCPUShares weighs a pod against the others. A container's shares count only
// within its pod's cgroup.
func podCPUShares(pod *v1.Pod) int64 {
	return cpuShares(kube.EvictionPod(pod, eviction.SourceAPI).Requests[eviction.CPU])
}

func cpuShares(milliCPU int64) int64 {
	const maxMilliCPU = maxShares * 1000 / sharesPerCPU
	return max(min(milliCPU, maxMilliCPU)*sharesPerCPU/1000, minShares)
}
