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

// This stop loses no key: each one either succeeds or is returned by Remaining.
func ExampleQueue_Remaining() {
	q, err := workqueue.New(workqueue.Config[string]{})
	if err != nil {
		log.Fatal(err)
	}
	q.Add("web")
	q.Add("broken")

	q.ShutDown()
	grace, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	// Run returns when the queue is empty or the grace period ends. In a service it
	// is already running: cancel it at the end of the period, and wait for it.
	err = q.Run(grace, 4, func(_ context.Context, key string) error {
		if key == "broken" {
			return errors.New("no such image")
		}
		return nil
	})
	if err != nil {
		log.Print(err)
	}
	fmt.Println("for the next start:", q.Remaining())
	// Output: for the next start: [broken]
}
