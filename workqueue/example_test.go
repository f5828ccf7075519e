package workqueue_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/podrig/podrig/workqueue"
)

func Example() {
	q, err := workqueue.New(workqueue.Config[string]{})
	if err != nil {
		log.Fatal(err)
	}
	q.AddWith("backlog", workqueue.AddOptions{Priority: -100})
	q.Add("web")
	q.Add("web")
	q.AddWith("dns", workqueue.AddOptions{Priority: 10})
	q.ShutDown()

	for {
		key, err := q.Next(context.Background())
		if err != nil {
			fmt.Println(err)
			return
		}
		fmt.Println(key)
		q.Done(key)
	}
	// Output:
	// dns
	// web
	// backlog
	// workqueue: shut down
}

func ExampleQueue_Run() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	q, err := workqueue.New(workqueue.Config[string]{
		Retry: func(f workqueue.Failure[string]) (time.Duration, bool) {
			fmt.Printf("%s, attempt %d: %v\n", f.Key, f.Attempts, f.Err)
			if f.Attempts == 3 {
				stop()
				return 0, false
			}
			return time.Millisecond, true
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	q.Add("web")
	fmt.Println(q.Run(ctx, 4, func(context.Context, string) error { return errors.New("no such image") }))
	// Output:
	// web, attempt 1: no such image
	// web, attempt 2: no such image
	// web, attempt 3: no such image
	// <nil>
}
