package ctrlqueue_test

import (
	"context"
	"fmt"
	"log"

	clientqueue "k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/podrig/podrig/contrib/ctrlqueue"
	"github.com/podrig/podrig/workqueue"
)

func ExampleFactory() {
	newQueue, err := ctrlqueue.Factory(workqueue.Config[string]{})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	c, err := controller.NewTypedUnmanaged("example", controller.TypedOptions[string]{
		NewQueue:           newQueue,
		SkipNameValidation: new(true),
		Reconciler: reconcile.TypedFunc[string](func(_ context.Context, key string) (reconcile.Result, error) {
			if fmt.Println(key); key == "listed" {
				stop()
			}
			return reconcile.Result{}, nil
		}),
	})
	if err != nil {
		log.Fatal(err)
	}
	err = c.Watch(source.TypedFunc[string](func(_ context.Context, q clientqueue.TypedRateLimitingInterface[string]) error {
		q.(priorityqueue.PriorityQueue[string]).AddWithOpts(priorityqueue.AddOpts{Priority: new(-100)}, "listed")
		q.Add("changed")
		return nil
	}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(c.Start(ctx))
	// Output:
	// changed
	// listed
	// <nil>
}
