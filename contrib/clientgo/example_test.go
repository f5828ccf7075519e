package clientgo_test

import (
	"fmt"
	"log"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	"github.com/podrig/podrig/contrib/clientgo"
	"github.com/podrig/podrig/workqueue"
)

func ExampleClock() {
	fake := clocktesting.NewFakeClock(time.Now())
	queue, err := workqueue.New(workqueue.Config[string]{Clock: clientgo.Clock(fake)})
	if err != nil {
		log.Fatal(err)
	}
	queue.AddAfter("web", time.Hour)
	fmt.Println(queue.Len())
	fake.Step(time.Hour)
	fmt.Println(queue.Len())
	// Output:
	// 0
	// 1
}
