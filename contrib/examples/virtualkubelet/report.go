//go:build linux

package main

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/pleg/podrun"
)

// report writes a pod's status, and completes its deletion once nothing of it is left.
func (p *provider) report(ctx context.Context, r podrun.Report[kube.Spec]) error {
	pods := p.client.CoreV1().Pods(r.Pod.Namespace)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		stored, err := pods.Get(ctx, r.Pod.Name, metav1.GetOptions{})
		if err != nil || kube.PodID(stored) != r.Pod.ID {
			return err
		}
		pod := stored.DeepCopy()
		p.node.SetStatus(pod, r)
		if !equality.Semantic.DeepEqual(pod.Status, stored.Status) {
			_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		}
		if err != nil || !r.Gone || pod.DeletionTimestamp == nil {
			return err
		}
		now := metav1.DeleteOptions{GracePeriodSeconds: new(int64), Preconditions: &metav1.Preconditions{UID: &pod.UID}}
		return pods.Delete(ctx, pod.Name, now)
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (p *provider) recordEvent(pod podrun.Pod[kube.Spec], e podrun.Event) {
	about := &v1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: types.UID(pod.ID)}
	if e.Container != "" {
		about.FieldPath = "spec.containers{" + e.Container + "}"
	}
	kind := v1.EventTypeNormal
	if e.Warning {
		kind = v1.EventTypeWarning
	}
	p.events.Event(about, kind, e.Reason, e.Message)
}

// guardedClient is the controller's. That deletes a pod as soon as no app container runs, or when
// its grace period is over. A pod that the runner has is left for report to delete.
type guardedClient struct{ provider *provider }

func (c guardedClient) Pods(namespace string) corev1.PodInterface {
	return guardedPods{c.provider.client.CoreV1().Pods(namespace), c.provider, namespace}
}

type guardedPods struct {
	corev1.PodInterface
	provider  *provider
	namespace string
}

func (g guardedPods) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	if pod, err := g.provider.pods.Pods(g.namespace).Get(name); err == nil && g.provider.has(pod) {
		return nil
	}
	return g.PodInterface.Delete(ctx, name, options)
}
