//go:build linux

// Virtualkubelet is an example of a virtual-kubelet provider on package podrun: a Kubernetes node
// whose pods are processes or, with -runtime, containers.
//
//	virtualkubelet -kubeconfig admin.conf -node edge -state /tmp/edge
//	virtualkubelet -kubeconfig admin.conf -runtime unix:///run/containerd/containerd.sock -client-ca ca.crt
//
// It reports statuses and events. With -client-ca it serves kubectl logs, to every client that has
// a certificate from that CA. Processes end with the program, and containers run on.
//
// A pod that the runtime cannot honour is refused, and its status says why. That includes every
// volume but emptyDir and hostPath, so set automountServiceAccountToken to false.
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
	"net"
	"os"
	"os/signal"
	"path/filepath"
	goruntime "runtime"
	"strconv"
	"syscall"

	vklog "github.com/virtual-kubelet/virtual-kubelet/log"
	vkslog "github.com/virtual-kubelet/virtual-kubelet/log/slog"
	"github.com/virtual-kubelet/virtual-kubelet/node"
	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/record"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/contrib/kube/processes"
	"github.com/podrig/podrig/contrib/process"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg/podrun"
)

// logsPort is the kubelet's.
const logsPort = 10250

func main() {
	kubeconfig := flag.String("kubeconfig", "", "the API server's address and credentials")
	name := flag.String("node", "podrig", "the node's name")
	state := flag.String("state", "virtualkubelet-state", "the folder for records and logs")
	endpoint := flag.String("runtime", "process", "what runs the pods: process, or a CRI endpoint as unix:///PATH")
	address := flag.String("address", "127.0.0.1", "the node's IP address, at which the API server asks for logs")
	clientCA := flag.String("client-ca", "", "the CA of the API server's client certificate (default: serve no logs)")
	config := podrun.Config[kube.Spec]{ControlPlaneReplaces: true, Logger: slog.Default()}
	config.Eviction.Settings.AddFlags(flag.CommandLine)
	flag.Parse()
	if net.ParseIP(*address) == nil {
		log.Fatalf("-address is %q, which is no IP address", *address)
	}
	vklog.L = vkslog.FromSlog(slog.Default())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	api := must(clientcmd.BuildConfigFromFlags("", *kubeconfig))
	api.QPS, api.Burst = 50, 100 // the kubelet's
	client := must(kubernetes.NewForConfig(api))
	events := record.NewBroadcaster(record.WithContext(ctx))
	events.StartRecordingToSink(&corev1.EventSinkImpl{Interface: must(corev1.NewForConfig(api)).Events("")})

	runtime := must(openRuntime(ctx, *endpoint, *state, *address, objects{client}))
	store := must(podrun.OpenFolder(filepath.Join(*state, "store")))
	p := &provider{
		client: client,
		events: events.NewRecorder(scheme.Scheme, v1.EventSource{Component: "virtualkubelet", Host: *name}),
		node:   kube.NodeOf(*name, runtime),
	}
	config.Report, config.OnEvent = p.report, p.recordEvent
	p.runner = must(podrun.New(runtime, store, config))
	pods := must(p.newController(ctx))
	nodes := must(node.NewNodeController(node.NaiveNodeProvider{}, newNode(*name, *address, runtime.Allocatable()), client.CoreV1().Nodes()))

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return p.runner.Run(ctx) })
	group.Go(func() error { return nodes.Run(ctx) })
	group.Go(func() error { return pods.Run(ctx, goruntime.NumCPU()) })
	if *clientCA != "" {
		logs := logServer{pods: p.pods, runtime: runtime}
		group.Go(func() error { return logs.serve(ctx, net.JoinHostPort(*address, strconv.Itoa(logsPort)), *clientCA) })
	}
	if err := errors.Join(group.Wait(), runtime.Close(), store.Close()); err != nil {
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

func openRuntime(ctx context.Context, endpoint, state, address string, objects objects) (kube.Runtime, error) {
	if endpoint == "process" {
		return processes.Open(ctx, state, processes.Config{
			Objects: objects, HostIPs: []string{address}, Process: process.Config{Logger: slog.Default()},
		})
	}
	return cri.Open(ctx, endpoint, state, cri.NodeConfig{
		Objects: objects, Credentials: objects.logins, HostIPs: []string{address}, Logger: slog.Default(),
	})
}

func newNode(name, address string, allocatable eviction.Resources) *v1.Node {
	room := v1.ResourceList{
		v1.ResourceCPU:              *resource.NewMilliQuantity(allocatable[eviction.CPU], resource.DecimalSI),
		v1.ResourceMemory:           *resource.NewQuantity(allocatable[eviction.Memory], resource.BinarySI),
		v1.ResourceEphemeralStorage: *resource.NewQuantity(allocatable[eviction.EphemeralStorage], resource.BinarySI),
		v1.ResourcePods:             resource.MustParse("110"),
	}
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1.NodeSpec{Taints: []v1.Taint{{Key: "virtual-kubelet.io/provider", Effect: v1.TaintEffectNoSchedule}}},
		Status: v1.NodeStatus{
			Capacity:        room,
			Allocatable:     room,
			Conditions:      []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
			Addresses:       []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: address}},
			DaemonEndpoints: v1.NodeDaemonEndpoints{KubeletEndpoint: v1.DaemonEndpoint{Port: logsPort}},
		},
	}
}
