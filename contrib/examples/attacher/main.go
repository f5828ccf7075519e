// Attacher is an example of an operator. It attaches and detaches the volumes of
// one CSI plugin, as VolumeAttachment objects ask.
//
//	attacher -driver disk.example.com -socket /csi/csi.sock -namespace kube-system
//
// Three rules keep an exclusive volume on one node, whenever a replica dies:
//
//   - Only the elected leader calls the plugin. An election is not a fence: a
//     leader that is frozen for longer than its lease can still send a late call.
//   - It stores its intent, as a finalizer, before it calls the plugin.
//   - A new leader restores every stored intent before it reconciles anything.
//
// # In place of external-attacher
//
// It reads and writes the same finalizers, annotation and status, so either can
// take over from the other. To replace it in a rolling update, compete for its
// lease, which has dashes for the driver's dots:
//
//	-lease-name external-attacher-leader-disk-example-com
//
// Like external-attacher, it attaches again what the plugin's listing lacks,
// leaves alone what no object accounts for, and marks every object attached if
// the plugin has nothing to attach. It leaves it to Kubernetes to delete an object
// only when its node has unmounted. Unlike external-attacher, it makes a second
// node wait for an exclusive volume, and refuses a PersistentVolume of an in-tree
// type. It expects one object for each volume and node, as Kubernetes makes them.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientqueue "k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	ctrl "sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/podrig/podrig/contrib/csi"
	"github.com/podrig/podrig/contrib/ctrlqueue"
	"github.com/podrig/podrig/opexec"
	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/reconcile"
	"github.com/podrig/podrig/workqueue"
)

type options struct {
	driver, socket, kubeconfig, namespace, leaseName, defaultFSType string
	lease, leaseRetry, verifyPeriod                                 time.Duration
	maxCalls                                                        int
}

func main() {
	var o options
	flags := flag.NewFlagSet("attacher", flag.ExitOnError)
	flags.StringVar(&o.driver, "driver", "", "the plugin's name, as in a VolumeAttachment's spec.attacher (required)")
	flags.StringVar(&o.socket, "socket", "/csi/csi.sock", "the plugin's Unix socket")
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "a kubeconfig file (default: the pod's service account)")
	flags.StringVar(&o.namespace, "namespace", "", "the namespace of the leader's lease (default: the pod's)")
	flags.StringVar(&o.leaseName, "lease-name", "", "the name of that lease (default: attacher-DRIVER)")
	flags.DurationVar(&o.lease, "lease", 15*time.Second, "how long a dead leader keeps the others waiting")
	flags.DurationVar(&o.leaseRetry, "lease-retry", 2*time.Second, "how often a replica renews the lease, or tries to get it")
	flags.DurationVar(&o.verifyPeriod, "verify-period", time.Minute, "how often to compare with the plugin's listing; 0 for never")
	flags.IntVar(&o.maxCalls, "max-calls", 100, "the most attaches and detaches at once; 0 for no limit")
	flags.StringVar(&o.defaultFSType, "default-fstype", "", "the filesystem of a volume that names none")
	_ = flags.Parse(os.Args[1:]) // exits on an error
	if o.driver == "" {
		log.Fatal("-driver is required")
	}
	if o.verifyPeriod < 0 || o.maxCalls < 0 {
		log.Fatal("-verify-period and -max-calls must not be negative")
	}

	ctrllog.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, o); err != nil {
		log.Fatal(err)
	}
}

// run returns when ctx ends or the lease is lost. The process must then exit.
func run(ctx context.Context, o options) error {
	cluster, err := clientcmd.BuildConfigFromFlags("", o.kubeconfig)
	if err != nil {
		return err
	}
	cluster.QPS = -1 // the server's fairness rules are the limit
	mgr, err := manager.New(cluster, manager.Options{
		LeaderElection:          true,
		LeaderElectionID:        cmp.Or(o.leaseName, "attacher-"+strings.ToLower(o.driver)),
		LeaderElectionNamespace: o.namespace,
		LeaseDuration:           &o.lease,
		RenewDeadline:           new(o.lease * 2 / 3),
		RetryPeriod:             &o.leaseRetry,
		Metrics:                 metrics.Options{BindAddress: "0"},
	})
	if err != nil {
		return err
	}
	api, err := client.New(cluster, client.Options{})
	if err != nil {
		return err
	}
	// external-attacher's -csi-address is often written as a URL.
	target := "unix:" + strings.TrimPrefix(o.socket, "unix://")
	conn, err := grpc.NewClient(target, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	plugin, err := connect(ctx, conn, o.driver)
	if err != nil {
		return err
	}
	op, err := newOperator(o, api, plugin)
	if err != nil {
		return err
	}
	if err := errors.Join(addAttachmentController(mgr, op), addVolumeController(ctx, mgr, op.objects)); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func connect(ctx context.Context, conn *grpc.ClientConn, name string) (*csi.Driver, error) {
	plugin, err := csi.New(ctx, conn, csi.Config{})
	if err != nil || plugin.Capabilities().Publish {
		return plugin, err
	}
	// Every object will be marked attached with no call, so this had better be the right socket.
	info, err := spec.NewIdentityClient(conn).GetPluginInfo(ctx, &spec.GetPluginInfoRequest{})
	if err != nil {
		return nil, fmt.Errorf("-socket does not answer as a CSI plugin: %w", err)
	}
	if info.GetName() != name {
		return nil, fmt.Errorf("-driver is %q, but the plugin at -socket is %q", name, info.GetName())
	}
	return plugin, nil
}

func newOperator(o options, api client.Client, plugin *csi.Driver) (*operator, error) {
	op := &operator{
		objects:   objects{driver: o.driver, api: api},
		publishes: plugin.Capabilities().Publish,
		requests:  make(map[string]request),
		names:     make(map[target]string),
	}
	executor, err := opexec.New(opexec.Config{MaxRunning: o.maxCalls})
	if err != nil {
		return nil, err
	}
	d := &driver{objects: op.objects, plugin: plugin, defaultFSType: o.defaultFSType}
	d.isHeld = func(volume, node string) bool {
		_, held := op.attacher.Get(volume, node)
		return held
	}
	op.attacher, err = attach.New(d, attach.Config{Executor: executor, Logger: slog.Default()})
	if err != nil {
		return nil, err
	}
	op.volumes, err = reconcile.New(op.attacher, reconcile.Config{
		VerifyPeriod: o.verifyPeriod,
		NoVerify:     o.verifyPeriod == 0,
		OnChange:     op.onChange,
		Logger:       slog.Default(),
	})
	return op, err
}

func addAttachmentController(mgr manager.Manager, op *operator) error {
	const name = "attacher"
	newQueue, err := ctrlqueue.Factory(workqueue.Config[ctrl.Request]{})
	if err != nil {
		return err
	}
	queue := newQueue(name, clientqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](100*time.Millisecond, 10*time.Second))
	op.enqueue = queue.Add
	c, err := controller.NewUnmanaged(name, controller.Options{
		Reconciler: op,
		Logger:     mgr.GetLogger(),
		NewQueue: func(string, clientqueue.TypedRateLimiter[ctrl.Request]) clientqueue.TypedRateLimitingInterface[ctrl.Request] {
			return queue
		},
		MaxConcurrentReconciles: 20, // each waits only for the API server
	})
	if err != nil {
		return err
	}
	// A spec never changes, and the other updates are our own writes.
	deletedOrReplaced := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return e.ObjectOld.GetUID() != e.ObjectNew.GetUID() ||
			!e.ObjectOld.GetDeletionTimestamp().Equal(e.ObjectNew.GetDeletionTimestamp())
	}}
	err = c.Watch(source.Kind[client.Object](mgr.GetCache(), &storagev1.VolumeAttachment{},
		&handler.EnqueueRequestForObject{}, deletedOrReplaced))
	if err != nil {
		return err
	}
	// The manager runs this once elected. Until then, another leader may be storing intents.
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		if err := op.restore(ctx); err != nil {
			return fmt.Errorf("restoring attachments: %w", err)
		}
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return op.volumes.Run(ctx) })
		group.Go(func() error { return c.Start(ctx) })
		return group.Wait()
	}))
}
