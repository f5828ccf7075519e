package lifecycle_test

import (
	"context"
	"fmt"
	"log"

	"github.com/podrig/podrig/workqueue/lifecycle"
)

type jobs struct{}

func (jobs) Sync(_ context.Context, c lifecycle.Call[string, string]) (lifecycle.Result, error) {
	fmt.Println("run", c.Key)
	return lifecycle.Result{Finished: true}, nil
}

func (jobs) Terminating(_ context.Context, c lifecycle.Call[string, string]) error {
	fmt.Println("stop", c.Key)
	return nil
}

func (jobs) Terminated(_ context.Context, c lifecycle.Call[string, string]) error {
	fmt.Println("clean up", c.Key)
	return nil
}

// Two revisions share a name, so the second starts when the first has ended.
func Example() {
	w, err := lifecycle.New(jobs{}, lifecycle.Config[string, string]{
		ExclusiveName: func(_, name string) string { return name },
	})
	if err != nil {
		log.Fatal(err)
	}
	w.Update("uid-1", "backup")
	w.Update("uid-2", "backup")

	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		fmt.Println("ended:", w.Wait(ctx, "uid-2"))
	}()
	if err := w.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// run uid-1
	// stop uid-1
	// clean up uid-1
	// run uid-2
	// stop uid-2
	// clean up uid-2
	// ended: <nil>
}
