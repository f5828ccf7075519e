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
// It expects one object for each volume and node, as Kubernetes makes them, and
// refuses inline volumes and those that need a secret to be published.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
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
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/podrig/podrig/contrib/csi"
	"github.com/podrig/podrig/contrib/ctrlqueue"
	"github.com/podrig/podrig/opexec"
	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/workqueue"
)

type options struct {
	driver, socket, kubeconfig, namespace string
	lease                                 time.Duration
}

func main() {
	var o options
	flags := flag.NewFlagSet("attacher", flag.ExitOnError)
	flags.StringVar(&o.driver, "driver", "", "the plugin's name, as in a VolumeAttachment's spec.attacher (required)")
	flags.StringVar(&o.socket, "socket", "/csi/csi.sock", "the plugin's Unix socket")
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "a kubeconfig file (default: the pod's service account)")
	flags.StringVar(&o.namespace, "namespace", "", "the namespace of the leader's lease (default: the pod's)")
	flags.DurationVar(&o.lease, "lease", 15*time.Second, "how long a dead leader keeps the others waiting")
	_ = flags.Parse(os.Args[1:]) // exits on an error
	if o.driver == "" {
		log.Fatal("-driver is required")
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
		LeaderElectionID:        "attacher-" + strings.ToLower(o.driver),
		LeaderElectionNamespace: o.namespace,
		LeaseDuration:           &o.lease,
		RenewDeadline:           new(o.lease * 2 / 3),
		Metrics:                 metrics.Options{BindAddress: "0"},
	})
	if err != nil {
		return err
	}
	// Not the manager's client: its cache could show a finalizer that is gone, or
	// hide one that the last leader stored.
	api, err := client.New(cluster, client.Options{})
	if err != nil {
		return err
	}
	conn, err := grpc.NewClient("unix:"+o.socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	attacher, err := newAttacher(ctx, conn)
	if err != nil {
		return err
	}

	r := &reconciler{driver: o.driver, api: api, attacher: attacher}
	c, err := newController(mgr, r)
	if err != nil {
		return err
	}
	// The manager runs this once elected. Until then, another leader may be storing intents.
	err = mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		if err := r.restore(ctx); err != nil {
			return fmt.Errorf("restoring attachments: %w", err)
		}
		return c.Start(ctx)
	}))
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newAttacher(ctx context.Context, conn *grpc.ClientConn) (*attach.Attacher[csi.Data], error) {
	driver, err := csi.New(ctx, conn, csi.Config{})
	if err != nil {
		return nil, err
	}
	// Retries wait in the queue. A backoff here would tie up a worker.
	executor, err := opexec.New(opexec.Config{MaxBackoff: time.Millisecond})
	if err != nil {
		return nil, err
	}
	return attach.New(driver, attach.Config{Executor: executor})
}

func newController(mgr manager.Manager, r *reconciler) (controller.Controller, error) {
	newQueue, err := ctrlqueue.Factory(workqueue.Config[reconcile.Request]{})
	if err != nil {
		return nil, err
	}
	c, err := controller.NewUnmanaged("attacher", controller.Options{
		Reconciler:              r,
		Logger:                  mgr.GetLogger(),
		NewQueue:                newQueue,
		RateLimiter:             clientqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, 10*time.Second),
		MaxConcurrentReconciles: 100, // each waits for one call of the plugin
	})
	if err != nil {
		return nil, err
	}
	// A spec never changes, and reacting to our own writes would skip the backoff.
	deletedOrReplaced := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return e.ObjectOld.GetUID() != e.ObjectNew.GetUID() ||
			!e.ObjectOld.GetDeletionTimestamp().Equal(e.ObjectNew.GetDeletionTimestamp())
	}}
	return c, c.Watch(source.Kind[client.Object](mgr.GetCache(), &storagev1.VolumeAttachment{},
		&handler.EnqueueRequestForObject{}, deletedOrReplaced))
}
