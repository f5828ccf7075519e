package outbox_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/podrig/podrig/workqueue/outbox"
)

func Example() {
	send := func(_ context.Context, c outbox.Change[string, string]) error {
		switch {
		case c.Deleted:
			fmt.Println("DELETE", c.Key)
		case c.Value == "":
			return fmt.Errorf("%w: 400 Bad Request", outbox.ErrRejected)
		default:
			fmt.Println("PUT", c.Key, c.Value)
		}
		return nil
	}
	statuses, err := outbox.New(outbox.SenderFunc[string, string](send), outbox.Config{Workers: 1})
	if err != nil {
		log.Fatal(err)
	}
	// An agent would have statuses.Run(ctx) in a goroutine by now.
	statuses.Put("web", "Pending")
	statuses.Put("dns", "")
	statuses.Put("web", "Running")
	statuses.Delete("job")

	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	undelivered, err := statuses.Flush(ctx)
	fmt.Println(undelivered[0].Key, "-", err)
	// Output:
	// PUT web Running
	// DELETE job
	// dns - outbox: flushing, with 1 undelivered: context deadline exceeded
}
