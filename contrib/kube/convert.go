package kube

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podrig/podrig/contrib/kube/probes"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/restart"
)

// PodID returns the ID under which a pod runs: its UID or, if it has none, a hash of its
// namespace and name.
func PodID(pod *v1.Pod) pleg.PodID {
	if pod.UID != "" {
		return pleg.PodID(pod.UID)
	}
	return pleg.PodID(hash([]string{cmp.Or(pod.Namespace, v1.NamespaceDefault), pod.Name}))
}

// Convert applies the API server's defaults to a pod, checks it, and returns it for podrun. The
// source is where the agent found the pod. Of its status, only the conditions of its readiness
// gates are read. The result shares no memory with pod.
//
// When a pod keeps its ID, a changed container is replaced alone, also for a change of resources.
// A change that no running pod can take, as of its volumes or its network, replaces the whole pod.
//
// The error names each field at fault, up to 200, and quotes no variable, argument or header. With
// an error the result has only the pod's ID and names. Give that to [podrun.Runner.Replace] too,
// which then leaves a running pod as it is.
func (n Node) Convert(pod *v1.Pod, source eviction.Source) (podrun.Pod[Spec], error) {
	conditions, generation := pod.Status.Conditions, pod.Generation
	out := podrun.Pod[Spec]{ID: PodID(pod)}
	pod = specOf(pod, n.Name)
	pod.UID, out.Name, out.Namespace = types.UID(out.ID), pod.Name, pod.Namespace
	if errs := n.check(pod); len(errs) > 0 {
		return out, fmt.Errorf("kube: pod %.400q: %w", pod.Namespace+"/"+pod.Name, errs.ToAggregate())
	}

	spec := &pod.Spec
	out.Version, out.Generation = sandboxVersion(spec), generation
	out.Sandbox = Spec{Pod: pod, Source: source}
	out.Admission = EvictionPod(pod, source)
	out.Policy = restart.Policy(spec.RestartPolicy)
	out.Grace = max(seconds(*spec.TerminationGracePeriodSeconds), time.Second) // podrun takes zero for its default
	if spec.ActiveDeadlineSeconds != nil {
		out.ActiveDeadline = seconds(*spec.ActiveDeadlineSeconds)
	}
	out.ReadinessGates = readinessGates(spec.ReadinessGates, conditions)
	for i := range spec.InitContainers {
		role := podplan.RoleInit
		if restartsAlways(&spec.InitContainers[i]) {
			role = podplan.RoleSidecar
		}
		out.Containers = append(out.Containers, convertContainer(&spec.InitContainers[i], role, source))
	}
	for i := range spec.Containers {
		out.Containers = append(out.Containers, convertContainer(&spec.Containers[i], podplan.RoleApp, source))
	}
	return out, nil
}

func (n Node) check(pod *v1.Pod) field.ErrorList {
	if count := len(pod.Spec.InitContainers) + len(pod.Spec.Containers); count > maxContainers {
		return field.ErrorList{field.TooMany(field.NewPath("spec", "containers"), count, maxContainers)}
	}
	f := validate(pod)
	n.checkPlacement(&f, pod)
	if n.CheckPod != nil {
		f.add(n.CheckPod(pod)...)
	}
	return f.errs
}

func convertContainer(c *v1.Container, role podplan.Role, source eviction.Source) podrun.Container[Spec] {
	out := podrun.Container[Spec]{Name: c.Name, Role: role, Spec: Spec{Container: c, Source: source}}
	if c.RestartPolicy != nil {
		out.Policy = restart.Policy(*c.RestartPolicy)
	}
	for _, rule := range c.RestartPolicyRules {
		converted := podplan.Rule{NotIn: rule.ExitCodes.Operator == v1.ContainerRestartRuleOnExitCodesOpNotIn}
		for _, code := range rule.ExitCodes.Values {
			converted.ExitCodes = append(converted.ExitCodes, int(code))
		}
		out.Rules = append(out.Rules, converted)
	}
	probes.Fill(&out, *new(expander).withProbesExpanded(c))
	return out
}

func readinessGates(gates []v1.PodReadinessGate, conditions []v1.PodCondition) map[string]bool {
	passed := map[v1.PodConditionType]bool{}
	for _, c := range conditions {
		passed[c.Type] = c.Status == v1.ConditionTrue
	}
	out := map[string]bool{}
	for _, gate := range gates {
		out[string(gate.ConditionType)] = passed[gate.ConditionType]
	}
	return out
}

// sandboxVersion hashes what a running pod cannot take on, and an API server lets nobody change.
// Running pods have these versions, so what is hashed must never change.
func sandboxVersion(spec *v1.PodSpec) string {
	var mapped v1.Container
	for c := range allContainers(spec) {
		unmapped := func(port v1.ContainerPort) bool { return port.HostPort == 0 || spec.HostNetwork }
		mapped.Ports = append(mapped.Ports, slices.DeleteFunc(slices.Clone(c.Ports), unmapped)...)
	}
	return hash(v1.PodSpec{
		Containers: []v1.Container{mapped}, Volumes: spec.Volumes, SecurityContext: spec.SecurityContext,
		HostNetwork: spec.HostNetwork, HostPID: spec.HostPID, HostIPC: spec.HostIPC, HostUsers: spec.HostUsers,
		ShareProcessNamespace: spec.ShareProcessNamespace, RuntimeClassName: spec.RuntimeClassName,
		Hostname: spec.Hostname, HostnameOverride: spec.HostnameOverride, Subdomain: spec.Subdomain, SetHostnameAsFQDN: spec.SetHostnameAsFQDN,
		HostAliases: spec.HostAliases, DNSPolicy: spec.DNSPolicy, DNSConfig: spec.DNSConfig,
	})
}

func hash[T v1.PodSpec | []string](value T) string {
	data, _ := json.Marshal(value) // these types always encode
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}
