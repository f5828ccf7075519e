//go:build linux

package main

import (
	"context"
	"errors"
	"sync"

	"github.com/virtual-kubelet/virtual-kubelet/errdefs"
	"github.com/virtual-kubelet/virtual-kubelet/node"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/pleg/podrun"
)

// provider gives the runner the pods that virtual-kubelet's controller gives it.
//
// That controller knows a pod only by its name, so it takes one that was deleted and made again for
// the same. It also passes on no readiness gates, and no deletion while only init containers
// run. So the provider follows the informer as well.
type provider struct {
	client kubernetes.Interface
	events record.EventRecorder
	node   kube.Node
	runner *podrun.Runner[kube.Spec]
	pods   listers.PodLister

	mu sync.Mutex // held from a read of pods until the runner has it, so that nothing old overtakes
}

// newController returns once the runner has the node's pods.
func (p *provider) newController(ctx context.Context) (*node.PodController, error) {
	onThisNode := func(o *metav1.ListOptions) {
		o.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", p.node.Name).String()
	}
	core := informers.NewSharedInformerFactoryWithOptions(p.client, 0, informers.WithTweakListOptions(onThisNode)).Core().V1()
	p.pods = core.Pods().Lister()
	informer := core.Pods().Informer()
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: p.changed, DeleteFunc: p.removed}); err != nil {
		return nil, err
	}
	go informer.RunWithContext(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return nil, errors.New("stopped before the API server had listed the pods")
	}
	p.replaceAll()
	return node.NewPodController(node.PodControllerConfig{
		Provider:      p,
		PodClient:     guardedClient{p},
		PodInformer:   core.Pods(),
		EventRecorder: p.events,
		// The runtime resolves variables, so these three are required but never started.
		SkipDownwardAPIResolution: true,
		ConfigMapInformer:         core.ConfigMaps(),
		SecretInformer:            core.Secrets(),
		ServiceInformer:           core.Services(),
	})
}

// replaceAll also ends the pods that were deleted while the program did not run.
func (p *provider) replaceAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	listed, _ := p.pods.List(labels.Everything()) // a cache does not fail
	var pods []v1.Pod
	for _, pod := range listed {
		pods = append(pods, *pod)
	}
	_ = p.node.Replace(p.runner, pods) // CreatePod reports each refusal
}

// sync gives the runner the latest pod of this one's name.
func (p *provider) sync(pod *v1.Pod) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if latest, err := p.pods.Pods(pod.Namespace).Get(pod.Name); err == nil {
		return p.node.Update(p.runner, latest)
	}
	return nil
}

func (p *provider) changed(before, after any) {
	if before.(*v1.Pod).UID != after.(*v1.Pod).UID { // the watch has missed a deletion
		p.removed(before)
	}
	_ = p.sync(after.(*v1.Pod)) // CreatePod or UpdatePod reports a refusal
}

func (p *provider) removed(object any) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	pod := object.(*v1.Pod).DeepCopy()
	pod.DeletionTimestamp = new(metav1.Now())
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.node.Update(p.runner, pod) // a deletion is never refused
}

func (p *provider) CreatePod(_ context.Context, pod *v1.Pod) error { return p.sync(pod) }

func (p *provider) DeletePod(_ context.Context, pod *v1.Pod) error { return p.sync(pod) }

// UpdatePod returns no refusal, since the controller would mark the pod as failed while it runs on.
func (p *provider) UpdatePod(_ context.Context, pod *v1.Pod) error {
	if err := p.sync(pod); err != nil {
		p.events.Event(pod, v1.EventTypeWarning, "ProviderUpdateFailed", err.Error())
	}
	return nil
}

// GetPod does not show an earlier pod of the same name, so that the later one is created.
func (p *provider) GetPod(_ context.Context, namespace, name string) (*v1.Pod, error) {
	if pod, err := p.pods.Pods(namespace).Get(name); err == nil && p.has(pod) {
		// With no spec it always differs, so each change comes to UpdatePod.
		return &v1.Pod{ObjectMeta: *pod.ObjectMeta.DeepCopy()}, nil
	}
	return nil, errdefs.NotFound("no such pod")
}

func (p *provider) has(pod *v1.Pod) bool {
	_, ok := p.runner.Status(kube.PodID(pod))
	return ok
}

// GetPods is called once, for pods that are left over, and replaceAll has ended those.
func (p *provider) GetPods(context.Context) ([]*v1.Pod, error) { return nil, nil }

// NotifyPods keeps the controller from polling. Its callback does not say when a status has been
// stored, which the runner has to know, so report writes statuses itself.
func (p *provider) NotifyPods(context.Context, func(*v1.Pod)) {}

// GetPodStatus is not called for a provider that has NotifyPods.
func (p *provider) GetPodStatus(context.Context, string, string) (*v1.PodStatus, error) {
	return nil, errdefs.InvalidInput("statuses are not polled")
}
