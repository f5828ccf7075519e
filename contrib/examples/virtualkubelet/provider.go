//go:build linux

package main

import (
	"cmp"
	"context"
	"time"

	"github.com/virtual-kubelet/virtual-kubelet/errdefs"
	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/pleg"
)

type entry struct {
	pod     *v1.Pod // as last given, since a status update writes the metadata too
	deleted bool
}

func fullName(pod *v1.Pod) string { return pod.Namespace + "/" + pod.Name }

func (p *provider) NotifyPods(_ context.Context, notify func(*v1.Pod)) { p.notify = notify }

func (p *provider) CreatePod(ctx context.Context, pod *v1.Pod) error { return p.UpdatePod(ctx, pod) }

// UpdatePod starts a pod that is new, even under a known name. A known one has only new metadata.
func (p *provider) UpdatePod(_ context.Context, pod *v1.Pod) error {
	if len(pod.Spec.InitContainers) > 0 {
		return errdefs.InvalidInput("init containers are not supported")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	old := p.pods[fullName(pod)].pod
	p.pods[fullName(pod)] = entry{pod: pod}
	if old != nil && old.UID == pod.UID {
		return nil
	}
	if old != nil {
		p.terminate(old)
	}
	p.workers.Update(pleg.PodID(pod.UID), pod)
	return nil
}

func (p *provider) DeletePod(_ context.Context, pod *v1.Pod) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pods[fullName(pod)] = entry{pod: pod, deleted: true}
	p.terminate(pod)
	return nil
}

func (p *provider) terminate(pod *v1.Pod) {
	seconds := cmp.Or(pod.DeletionGracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds)
	p.workers.TerminateWith(pleg.PodID(pod.UID), pod, time.Duration(*seconds)*time.Second)
}

func (p *provider) GetPod(_ context.Context, namespace, name string) (*v1.Pod, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e, ok := p.pods[namespace+"/"+name]; ok {
		return e.pod, nil
	}
	return nil, errdefs.NotFound("no such pod")
}

// GetPodStatus is not called for a provider that has NotifyPods.
func (p *provider) GetPodStatus(context.Context, string, string) (*v1.PodStatus, error) {
	return nil, errdefs.InvalidInput("statuses are only notified")
}

// GetPods is called once, for the pods of an earlier run, and those have ended.
func (p *provider) GetPods(context.Context) ([]*v1.Pod, error) { return nil, nil }

// report sends a pod's status, unless another pod has taken its name.
func (p *provider) report(pod *v1.Pod, status v1.PodStatus, ended bool) {
	p.mu.Lock()
	e, ok := p.pods[fullName(pod)]
	current := ok && e.pod.UID == pod.UID
	if current && ended && e.deleted {
		delete(p.pods, fullName(pod))
	}
	p.mu.Unlock()
	if current {
		latest := e.pod.DeepCopy()
		latest.Status = status
		p.notify(latest)
	}
}
