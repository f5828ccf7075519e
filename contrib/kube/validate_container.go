package kube

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podrig/podrig/contrib/kube/probes"
)

const containerFields = `name image imagePullPolicy command args workingDir ports envFrom env resources resizePolicy
	restartPolicy restartPolicyRules volumeMounts volumeDevices livenessProbe readinessProbe startupProbe lifecycle
	terminationMessagePath terminationMessagePolicy securityContext stdin stdinOnce tty`

func (v *validator) container(at *field.Path, c *v1.Container, plainInit bool) {
	only(&v.faults, at, c, unsupported, containerFields)
	v.format(at.Child("name"), c.Name, validation.IsDNS1123Label)
	v.unique(at.Child("name"), c.Name, v.containerNames)
	oneOf(&v.faults, at.Child("imagePullPolicy"), &c.ImagePullPolicy, v1.PullAlways, v1.PullIfNotPresent, v1.PullNever)
	oneOf(&v.faults, at.Child("terminationMessagePolicy"), &c.TerminationMessagePolicy,
		v1.TerminationMessageReadFile, v1.TerminationMessageFallbackToLogsOnError)
	v.resources(at.Child("resources"), &c.Resources)
	v.env(at, c)
	v.ports(at.Child("ports"), c.Ports, plainInit)
	v.mounts(at.Child("volumeMounts"), c)
	v.restarts(at, c)
	v.security(at.Child("securityContext"), c.SecurityContext)
	v.add(probes.Validate(at, *c)...)
	v.expansion.withProbesExpanded(c)
	v.expansion.expandAll(slices.Concat(c.Command, c.Args))

	const notSidecar = "an init container has that only with restartPolicy: Always"
	v.forbid(at.Child("startupProbe"), plainInit && c.StartupProbe != nil, notSidecar)
	v.forbid(at.Child("livenessProbe"), plainInit && c.LivenessProbe != nil, notSidecar)
	v.forbid(at.Child("readinessProbe"), plainInit && c.ReadinessProbe != nil, notSidecar)
	v.forbid(at.Child("lifecycle"), plainInit && c.Lifecycle != nil, notSidecar)
}

func (v *validator) env(container *field.Path, c *v1.Container) {
	for i, from := range c.EnvFrom {
		at := container.Child("envFrom").Index(i)
		v.optional(at.Child("prefix"), from.Prefix, validation.IsRelaxedEnvVarName)
		from.Prefix = ""
		exactlyOne(&v.faults, at, &from)
	}
	for i, variable := range c.Env {
		at := container.Child("env").Index(i)
		if problems := validation.IsRelaxedEnvVarName(variable.Name); len(problems) > 0 {
			v.add(field.Invalid(at.Child("name"), field.OmitValueType{}, problems[0])) // it may be NAME=SECRET
		}
		from, at := variable.ValueFrom, at.Child("valueFrom")
		if from == nil {
			continue
		}
		v.forbid(at, variable.Value != "", "it has a value already")
		exactlyOne(&v.faults, at, from)
		only(&v.faults, at, from, unsupported, "fieldRef resourceFieldRef configMapKeyRef secretKeyRef")
		if ref := from.FieldRef; ref != nil {
			if _, err := new(Environment).fieldRef(v.pod, ref.FieldPath); err != nil {
				v.add(field.Invalid(at.Child("fieldRef", "fieldPath"), ref.FieldPath, err.Error()))
			}
		}
		if ref := from.ResourceFieldRef; ref != nil {
			if _, err := new(Environment).resourceFieldRef(v.pod, c, ref); err != nil {
				v.add(field.Invalid(at.Child("resourceFieldRef"), ref.Resource, err.Error()))
			}
		}
	}
}

func (v *validator) ports(list *field.Path, ports []v1.ContainerPort, plainInit bool) {
	for i, port := range ports {
		at := list.Index(i)
		v.forbid(at.Child("containerPort"), len(validation.IsValidPortNum(int(port.ContainerPort))) > 0, "must be from 1 to 65535")
		oneOf(&v.faults, at.Child("protocol"), &port.Protocol, v1.ProtocolTCP, v1.ProtocolUDP, v1.ProtocolSCTP)
		v.optional(at.Child("hostIP"), port.HostIP, isAddress)
		if port.HostPort == 0 {
			continue
		}
		at = at.Child("hostPort")
		v.forbid(at, len(validation.IsValidPortNum(int(port.HostPort))) > 0, "must be from 1 to 65535")
		v.forbid(at, v.pod.Spec.HostNetwork && port.HostPort != port.ContainerPort, "must equal containerPort on the host's network")
		if !plainInit && !v.pod.Spec.HostNetwork {
			v.unique(at, fmt.Sprintf("%s:%d/%s", port.HostIP, port.HostPort, port.Protocol), v.hostPorts)
		}
	}
}

func (v *validator) mounts(list *field.Path, c *v1.Container) {
	paths := map[string]bool{}
	for i, mount := range c.VolumeMounts {
		at := list.Index(i)
		only(&v.faults, at, &mount, unsupported, "name readOnly recursiveReadOnly mountPath subPath subPathExpr mountPropagation")
		if !v.volumes[mount.Name] {
			v.add(field.NotFound(at.Child("name"), mount.Name))
		}
		v.format(at.Child("mountPath"), mount.MountPath, isAbsolute)
		v.unique(at.Child("mountPath"), mount.MountPath, paths)
		v.optional(at.Child("subPath"), mount.SubPath, isInside)
		v.optional(at.Child("subPathExpr"), mount.SubPathExpr, isInside)
		v.forbid(at.Child("subPathExpr"), mount.SubPath != "" && mount.SubPathExpr != "", "it has subPath already")
		oneOf(&v.faults, at.Child("recursiveReadOnly"), mount.RecursiveReadOnly,
			v1.RecursiveReadOnlyDisabled, v1.RecursiveReadOnlyIfPossible, v1.RecursiveReadOnlyEnabled)
		oneOf(&v.faults, at.Child("mountPropagation"), mount.MountPropagation,
			v1.MountPropagationNone, v1.MountPropagationHostToContainer, v1.MountPropagationBidirectional)
		bidirectional := mount.MountPropagation != nil && *mount.MountPropagation == v1.MountPropagationBidirectional
		privileged := c.SecurityContext != nil && isTrue(c.SecurityContext.Privileged)
		v.forbid(at.Child("mountPropagation"), bidirectional && !privileged, "only a privileged container may have Bidirectional")
	}
}

func (v *validator) restarts(container *field.Path, c *v1.Container) {
	oneOf(&v.faults, container.Child("restartPolicy"), c.RestartPolicy,
		v1.ContainerRestartPolicyAlways, v1.ContainerRestartPolicyOnFailure, v1.ContainerRestartPolicyNever)
	rules := container.Child("restartPolicyRules")
	v.forbid(rules, len(c.RestartPolicyRules) > 0 && c.RestartPolicy == nil, "rules need the container's own restartPolicy")
	for i, rule := range c.RestartPolicyRules {
		at := rules.Index(i)
		oneOf(&v.faults, at.Child("action"), &rule.Action, v1.ContainerRestartRuleActionRestart)
		if rule.ExitCodes == nil {
			v.add(field.Required(at.Child("exitCodes"), ""))
			continue
		}
		oneOf(&v.faults, at.Child("exitCodes", "operator"), &rule.ExitCodes.Operator,
			v1.ContainerRestartRuleOnExitCodesOpIn, v1.ContainerRestartRuleOnExitCodesOpNotIn)
	}
}

func (v *validator) security(at *field.Path, s *v1.SecurityContext) {
	if s == nil {
		return
	}
	v.atLeast(at.Child("runAsUser"), s.RunAsUser, 0)
	v.atLeast(at.Child("runAsGroup"), s.RunAsGroup, 0)
	oneOf(&v.faults, at.Child("procMount"), s.ProcMount, v1.DefaultProcMount, v1.UnmaskedProcMount)
	v.profiles(at, s.SeccompProfile, s.AppArmorProfile)
	noEscalation := s.AllowPrivilegeEscalation != nil && !*s.AllowPrivilegeEscalation
	v.forbid(at.Child("privileged"), noEscalation && isTrue(s.Privileged), "allowPrivilegeEscalation is false")
}
