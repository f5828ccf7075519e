//go:build linux

// Virtualkubelet is an example of a virtual-kubelet provider: a Kubernetes node whose
// pods are processes. It restarts and probes them, and evicts them under pressure.
//
//	virtualkubelet -kubeconfig admin.conf -node edge -state /tmp/edge
//
// A container is its command, args, env and workingDir. Its image, volumes and limits
// are ignored, and a pod with init containers is refused. Pods end with the program.
//
// Whoever can bind a pod to the node can run any command as this program's user. The
// node has a taint, so that the scheduler sends it only pods that ask for it.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"

	vklog "github.com/virtual-kubelet/virtual-kubelet/log"
	vkslog "github.com/virtual-kubelet/virtual-kubelet/log/slog"
	"github.com/virtual-kubelet/virtual-kubelet/node"
	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/record"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/contrib/process"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/eviction/hoststats"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/probe"
)

// provider is what virtual-kubelet calls. That knows pods by name, and the workers by UID.
type provider struct {
	runtime  *process.Runtime
	statuses *pleg.Generator
	workers  *admission.Workers[pleg.PodID, *v1.Pod]
	prober   *probe.Prober
	notify   func(*v1.Pod) // set before the first pod comes

	mu   sync.Mutex       // guards pods
	pods map[string]entry // by full name
}

func main() {
	kubeconfig := flag.String("kubeconfig", "", "the API server's address and credentials")
	name := flag.String("node", "podrig", "the node's name")
	state := flag.String("state", "virtualkubelet-state", "the folder for records and logs")
	config := admission.Config[pleg.PodID, *v1.Pod]{Logger: slog.Default()}
	config.Eviction.Settings.AddFlags(flag.CommandLine)
	flag.Parse()
	vklog.L = vkslog.FromSlog(slog.Default())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	p := &provider{pods: map[string]entry{}}
	p.runtime = must(process.Open(ctx, *state, process.Config{Logger: config.Logger}))
	host := must(hoststats.New(hoststats.Config{NodeFS: *state}))
	self := newNode(*name, must(host.MemoryCapacity()))
	config.Allocatable = kube.EvictionResources(self.Status.Allocatable)
	config.Lifecycle.ExclusiveName = func(_ pleg.PodID, pod *v1.Pod) string { return fullName(pod) }
	p.statuses = must(pleg.New(p.runtime, pleg.Config{Logger: config.Logger}))
	p.workers = must(admission.New(p, describe, admission.NodeOf(host, p.runtime.Usage), config))
	p.prober = must(probe.New(func(id pleg.PodID) { p.workers.Wake(id) }, probe.Config{Logger: config.Logger}))

	client := must(kubernetes.NewForConfig(must(clientcmd.BuildConfigFromFlags("", *kubeconfig))))
	nodes := must(node.NewNodeController(node.NaiveNodeProvider{}, self, client.CoreV1().Nodes()))
	pods := must(newPodController(ctx, client, *name, p))

	group, ctx := errgroup.WithContext(ctx)
	go p.statuses.Subscribe().Follow(ctx, func(e pleg.Event) { p.workers.Wake(e.Pod) }, p.workers.WakeAll)
	for _, run := range []func(context.Context) error{p.statuses.Run, p.workers.Run, p.prober.Run, nodes.Run} {
		group.Go(func() error { return run(ctx) })
	}
	group.Go(func() error { return pods.Run(ctx, runtime.NumCPU()) })
	if err := errors.Join(group.Wait(), p.runtime.Close()); err != nil {
		log.Fatal(err)
	}
}

// must ends the program if a part of it cannot be set up.
func must[T any](part T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return part
}

func newNode(name string, memory int64) *v1.Node {
	room := v1.ResourceList{
		v1.ResourceCPU:    *resource.NewQuantity(int64(runtime.NumCPU()), resource.DecimalSI),
		v1.ResourceMemory: *resource.NewQuantity(memory, resource.BinarySI),
		v1.ResourcePods:   resource.MustParse("110"),
	}
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1.NodeSpec{Taints: []v1.Taint{{Key: "virtual-kubelet.io/provider", Effect: v1.TaintEffectNoSchedule}}},
		Status:     v1.NodeStatus{Capacity: room, Allocatable: room, Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}}},
	}
}

func newPodController(ctx context.Context, client kubernetes.Interface, name string, p *provider) (*node.PodController, error) {
	onThisNode := func(o *metav1.ListOptions) {
		o.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", name).String()
	}
	own := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTweakListOptions(onThisNode))
	all := informers.NewSharedInformerFactory(client, 0)
	own.Core().V1().Pods().Informer() // a factory starts only the informers that have been asked for
	controller, err := node.NewPodController(node.PodControllerConfig{
		Provider:          p,
		PodClient:         client.CoreV1(),
		PodInformer:       own.Core().V1().Pods(),
		ConfigMapInformer: all.Core().V1().ConfigMaps(),
		SecretInformer:    all.Core().V1().Secrets(),
		ServiceInformer:   all.Core().V1().Services(),
		EventRecorder:     new(record.FakeRecorder), // drops them
	})
	own.Start(ctx.Done())
	all.Start(ctx.Done())
	return controller, err
}
