package workqueue_test

// This file is a controller in the usual style, which knows nothing of podrig but one
// import line. hack/lab/suites/controller runs it with client-go's in its place.

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	cachetesting "k8s.io/client-go/tools/cache/testing"

	"github.com/podrig/podrig/contrib/clientgo/workqueue"
)

const maxRetries = 3

type controller struct {
	informer cache.SharedInformer
	queue    workqueue.TypedRateLimitingInterface[cache.ObjectName]
	sync     func(name string, exists bool) error
}

func newController(informer cache.SharedInformer, sync func(name string, exists bool) error) (*controller, error) {
	limiter := workqueue.NewTypedMaxOfRateLimiter(
		workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](time.Second, time.Minute),
		&workqueue.TypedBucketRateLimiter[cache.ObjectName]{Limiter: rate.NewLimiter(10, 100)},
	)
	config := workqueue.TypedRateLimitingQueueConfig[cache.ObjectName]{Name: "configmaps"}
	c := &controller{informer: informer, queue: workqueue.NewTypedRateLimitingQueueWithConfig(limiter, config), sync: sync}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    c.enqueue,
		UpdateFunc: func(_, obj any) { c.enqueue(obj) },
		DeleteFunc: c.enqueue,
	})
	return c, err
}

func (c *controller) enqueue(obj any) {
	if key, err := cache.DeletionHandlingObjectToName(obj); err == nil {
		c.queue.Add(key)
	}
}

func (c *controller) run(ctx context.Context, workers int) {
	var wg sync.WaitGroup
	wg.Go(func() { c.informer.RunWithContext(ctx) })
	for range workers {
		wg.Go(func() {
			for c.processNext() {
			}
		})
	}
	<-ctx.Done()
	c.queue.ShutDown()
	wg.Wait()
}

func (c *controller) processNext() bool {
	key, shutdown := c.queue.Get()
	if shutdown {
		return false
	}
	defer c.queue.Done(key)
	_, exists, err := c.informer.GetStore().GetByKey(key.String())
	if err == nil {
		err = c.sync(key.Name, exists)
	}
	if err != nil && c.queue.NumRequeues(key) < maxRetries {
		c.queue.AddRateLimited(key)
	} else {
		c.queue.Forget(key)
	}
	return true
}

func TestController(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		syncs := make(chan string, 100)
		source := cachetesting.NewFakeControllerSource()
		defer source.Shutdown()
		c, err := newController(cache.NewSharedInformer(source, &v1.ConfigMap{}, 0), func(name string, exists bool) error {
			syncs <- fmt.Sprint(time.Since(start), " ", name, " ", exists)
			if name == "broken" {
				return errors.New("cannot sync")
			}
			time.Sleep(5 * time.Second)
			return nil
		})
		require.NoError(t, err)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go func() {
			c.run(ctx, 2)
			close(syncs)
		}()

		object := func(name string) *v1.ConfigMap {
			return &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}
		}
		time.Sleep(time.Second)
		source.Add(object("slow"))
		for range 3 {
			time.Sleep(time.Second)
			source.Modify(object("slow"))
		}
		time.Sleep(16 * time.Second)
		source.Add(object("broken"))
		time.Sleep(time.Minute)
		source.Delete(object("slow"))
		time.Sleep(time.Second)
		stop()

		var got []string
		for line := range syncs {
			got = append(got, line)
		}
		require.Equal(t, []string{
			"1s slow true", "6s slow true", // the changes during a sync became one, which no other worker took
			"20s broken true", "21s broken true", "23s broken true", "27s broken true", // and then it gave up
			"1m20s slow false",
		}, got)
		require.Equal(t, 85*time.Second, time.Since(start), "the last sync finished before run returned")
	})
}
