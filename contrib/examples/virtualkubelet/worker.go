//go:build linux

package main

import (
	"context"
	"errors"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/contrib/kube/probes"
	"github.com/podrig/podrig/contrib/process"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/probe"
	"github.com/podrig/podrig/pleg/restart"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

type call = lifecycle.Call[pleg.PodID, *v1.Pod]

func describe(_ pleg.PodID, pod *v1.Pod) eviction.Pod {
	return kube.EvictionPod(pod, eviction.SourceAPI)
}

// Sync reports an admitted pod's status, and takes one step towards its spec.
func (p *provider) Sync(ctx context.Context, c call) (lifecycle.Result, error) {
	status, err := p.statuses.GetNewerThan(ctx, c.Key, c.Since)
	if err == nil {
		err = p.prober.Sync(status, func(instance pleg.ContainerStatus) probe.Container { return p.probesOf(c.Value, instance) })
	}
	if err != nil {
		return lifecycle.Result{}, err
	}
	p.report(c.Value, p.podStatus(c.Value, status), false)

	again := lifecycle.Result{Again: true}
	if obsolete := (restart.Backoff{}).Obsolete(status); len(obsolete) > 0 {
		return again, p.runtime.Remove(ctx, obsolete[0].ID)
	}
	result := lifecycle.Result{Finished: true}
	for _, spec := range c.Value.Spec.Containers {
		latest, _ := status.LatestContainer(spec.Name)
		policy := restart.Policy(c.Value.Spec.RestartPolicy)
		failed := p.prober.Result(c.Key, latest.ID).Failed
		if failed != "" {
			policy = policy.AfterFailedProbe()
		}
		next := restart.Backoff{}.Decide(policy, status, spec.Name, time.Now())
		switch wait := time.Until(next.At); {
		case failed != "" && latest.State == pleg.StateRunning:
			return again, p.runtime.Stop(ctx, latest.ID, probes.GracePeriod(spec, failed, describe(c.Key, c.Value).GracePeriod))
		case next.Action == restart.ActionStart:
			return again, p.start(ctx, c.Key, spec)
		case next.Action == restart.ActionWait && (result.After == 0 || wait < result.After):
			result.After = wait
		}
		result.Finished = result.Finished && next.Action == restart.ActionNever
	}
	return result, nil
}

func (p *provider) start(ctx context.Context, id pleg.PodID, spec v1.Container) error {
	c := process.Container{Name: spec.Name, Command: slices.Concat(spec.Command, spec.Args), Dir: spec.WorkingDir}
	for _, variable := range spec.Env {
		c.Env = append(c.Env, variable.Name+"="+variable.Value)
	}
	_, err := p.runtime.Start(ctx, id, c)
	return err
}

func (p *provider) probesOf(pod *v1.Pod, instance pleg.ContainerStatus) probe.Container {
	i := slices.IndexFunc(pod.Spec.Containers, func(c v1.Container) bool { return c.Name == instance.Name })
	exec := func(ctx context.Context, command []string) error { return p.runtime.Exec(ctx, instance.ID, command) }
	return probes.For(pod.Spec.Containers[i], probes.Target{Exec: exec})
}

func (p *provider) Terminating(ctx context.Context, c call) error {
	p.prober.Remove(c.Key)
	return p.runtime.StopPod(ctx, c.Key, time.Until(c.Deadline))
}

// Terminated reports how the pod ended, and then frees its logs.
func (p *provider) Terminated(ctx context.Context, c call) error {
	status, err := p.statuses.GetNewerThan(ctx, c.Key, c.Since)
	if err != nil {
		return err
	}
	pod := c.Value.DeepCopy()
	pod.Status = p.podStatus(pod, status)
	pod.Status.Phase = v1.PodSucceeded
	if slices.ContainsFunc(pod.Status.ContainerStatuses, func(s v1.ContainerStatus) bool {
		return s.State.Terminated == nil || s.State.Terminated.ExitCode != 0
	}) {
		pod.Status.Phase = v1.PodFailed
	}
	if evicted, ok := errors.AsType[*admission.EvictedError](c.Cause); ok {
		pod.Status = kube.EvictedStatus(pod, evicted.Eviction, nil, time.Now())
	}
	if refused, ok := errors.AsType[*eviction.RejectionError](c.Cause); ok {
		pod.Status.Reason, pod.Status.Message = refused.Reason, refused.Message
	}
	p.report(pod, pod.Status, true)
	return p.runtime.RemovePod(ctx, c.Key)
}

func (p *provider) podStatus(pod *v1.Pod, status pleg.PodStatus) v1.PodStatus {
	out := v1.PodStatus{Phase: v1.PodRunning, QOSClass: pod.Status.QOSClass}
	ready := v1.ConditionTrue
	for _, spec := range pod.Spec.Containers {
		latest, ran := status.LatestContainer(spec.Name)
		s := v1.ContainerStatus{Name: spec.Name, Image: spec.Image, RestartCount: int32(latest.Attempt)}
		s.Ready = p.prober.Result(status.ID, latest.ID).Ready
		switch {
		case !ran:
			out.Phase = v1.PodPending
			s.State.Waiting = &v1.ContainerStateWaiting{Reason: "ContainerCreating"}
		case latest.State == pleg.StateExited:
			s.State.Terminated = &v1.ContainerStateTerminated{ExitCode: int32(latest.ExitCode), Reason: latest.Reason}
		default:
			s.State.Running = &v1.ContainerStateRunning{}
		}
		if !s.Ready {
			ready = v1.ConditionFalse
		}
		out.ContainerStatuses = append(out.ContainerStatuses, s)
	}
	out.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: ready}}
	return out
}
