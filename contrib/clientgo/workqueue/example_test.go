package workqueue_test

import (
	"fmt"

	"github.com/podrig/podrig/contrib/clientgo/workqueue" // was k8s.io/client-go/util/workqueue
)

func Example() {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
	defer queue.ShutDown()
	queue.Add("default/web")

	key, _ := queue.Get()
	queue.AddRateLimited(key) // the sync failed
	queue.Done(key)

	key, _ = queue.Get()
	fmt.Println(key, queue.NumRequeues(key))
	queue.Forget(key)
	queue.Done(key)
	// Output: default/web 1
}
