//go:build suite

// Package podscene turns the fixtures of the kubelet's tables into what podplan takes.
package podscene

import (
	"cmp"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/probe"
)

// Now is the time of every scene.
var Now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// EarlierSandbox is the ID of a sandbox that the runtime no longer has.
const EarlierSandbox = "earlier"

// Scene is a pod, and what is known of it. Its runtime has one ready sandbox at first.
type Scene struct {
	Want    podplan.Pod[kube.Spec]
	Seen    podplan.Observed
	Runtime pleg.PodStatus

	pod       *v1.Pod
	converted podrun.Pod[kube.Spec]
	probes    map[string]probe.Result
}

// New converts a fixture's pod, mended where it is not valid. It panics if that is refused.
func New(pod *v1.Pod) *Scene {
	pod = pod.DeepCopy()
	pod.Name = cmp.Or(pod.Name, "pod")
	for i := range pod.Spec.InitContainers {
		if c := &pod.Spec.InitContainers[i]; c.RestartPolicy == nil {
			c.StartupProbe, c.LivenessProbe = nil, nil
		}
	}
	for _, containers := range [][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			c := &containers[i]
			c.Name, c.Image = strings.ToLower(c.Name), cmp.Or(c.Image, "image")
			for _, p := range []*v1.Probe{c.StartupProbe, c.LivenessProbe} {
				if p != nil {
					p.Exec = &v1.ExecAction{Command: []string{"true"}}
				}
			}
		}
	}
	converted, err := kube.Node{}.Convert(pod, eviction.SourceAPI)
	if err != nil {
		panic(err)
	}
	return &Scene{
		Want: podplan.Pod[kube.Spec]{
			Containers: converted.Containers, Policy: converted.Policy, Grace: converted.Grace,
			ReadinessGates: converted.ReadinessGates, Sandboxed: true,
		},
		Runtime: pleg.PodStatus{Sandboxes: []pleg.SandboxStatus{{ID: "sandbox", State: pleg.StateRunning}}},
		pod:     pod, converted: converted, probes: map[string]probe.Result{},
	}
}

// SetSandboxes shows them as contrib/cri does: one that has lost its address has exited.
func (s *Scene) SetSandboxes(sandboxes []*runtimeapi.PodSandboxStatus) {
	s.Runtime.Sandboxes = nil
	for _, sandbox := range sandboxes {
		state := pleg.StateExited
		if sandbox.GetState() == runtimeapi.PodSandboxState_SANDBOX_READY && sandbox.GetNetwork().GetIp() != "" {
			state = pleg.StateRunning
		}
		attempt := int(sandbox.GetMetadata().GetAttempt())
		s.Runtime.Sandboxes = append(s.Runtime.Sandboxes, pleg.SandboxStatus{
			ID: cmp.Or(sandbox.GetId(), strings.Repeat("s", attempt+1)), Attempt: attempt, State: state,
		})
	}
}

// Add gives the runtime an instance, of which the probes say result.
func (s *Scene) Add(c pleg.ContainerStatus, result probe.Result) {
	c.Name = strings.ToLower(c.Name)
	c.ID = cmp.Or(c.ID, c.Name)
	s.Runtime.Containers = append(s.Runtime.Containers, c)
	s.probes[c.Name] = result
}

// ProbeAll gives all apps and sidecars a startup and a readiness probe, so that a running one can be unready.
func (s *Scene) ProbeAll() {
	for i := range s.Want.Containers {
		if c := &s.Want.Containers[i]; c.Role != podplan.RoleInit {
			c.Startup, c.Readiness = new(podplan.Probe), new(podplan.Probe)
		}
	}
}

// Next makes one plan.
func (s *Scene) Next() podplan.Plan {
	s.Seen.Update(s.Runtime, Now)
	for name, result := range s.probes {
		s.Seen.Probed(name, result)
	}
	clear(s.probes) // they were about the first instances
	plan := podplan.Next(s.Want, s.Seen, Now)
	s.Seen = plan.Observed
	return plan
}

// Status returns the pod's status after one plan, of which nothing is carried out.
func (s *Scene) Status() v1.PodStatus {
	s.Next()
	kube.Node{}.SetStatus(s.pod, podrun.Report[kube.Spec]{Pod: s.converted, Status: podplan.Describe(s.Want, s.Seen, Now)})
	return s.pod.Status
}
