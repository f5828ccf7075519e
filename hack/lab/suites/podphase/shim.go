//go:build suite

// Package kubelet gives the tests of the kubelet's getPhase podplan.Describe.
package kubelet

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	_ "k8s.io/component-base/featuregate/testing" // for the tests
	"k8s.io/klog/v2"
	_ "k8s.io/kubernetes/pkg/features"        // for the tests
	_ "k8s.io/kubernetes/test/utils/ktesting" // for the tests

	"github.com/podrig/podrig/hack/lab/suites/internal/podscene"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/probe"
)

// getPhase gives the runtime the instances that would lead to the statuses.
func getPhase(_ klog.Logger, pod *v1.Pod, statuses []v1.ContainerStatus, terminal, initialized bool) v1.PodPhase {
	s := podscene.New(pod)
	s.ProbeAll()
	for _, status := range statuses {
		c := pleg.ContainerStatus{Name: status.Name, State: pleg.StateRunning}
		if exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); exit != nil {
			c.State, c.ExitCode = pleg.StateExited, int(exit.ExitCode)
		} else if status.State.Running == nil {
			continue
		}
		isApp := slices.ContainsFunc(pod.Spec.Containers, func(app v1.Container) bool { return app.Name == c.Name })
		if isApp && !initialized && len(pod.Spec.InitContainers) > 0 {
			c.SandboxID = podscene.EarlierSandbox
		}
		s.Add(c, probe.Result{Started: status.Started != nil && *status.Started})
	}
	if terminal {
		s.Seen.End(podplan.Ending{Kind: podplan.EndFinished}, podscene.Now)
	}
	return s.Status().Phase
}
