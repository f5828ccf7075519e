// Supervisor uses podrun for something that is no container: goroutines. It runs a
// migration once, then an import that fails until its third try, with a cache beside it.
// runtime.go is the whole runtime.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync/atomic"
	"time"

	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/restart"
)

// job is a container's spec.
type job struct{ Task string }

var pipeline = podrun.Pod[job]{
	ID:     "pipeline",
	Policy: restart.OnFailure,
	Containers: []podrun.Container[job]{
		{Name: "migrate", Role: podplan.RoleInit, Spec: job{"migrate"}},
		{Name: "cache", Role: podplan.RoleSidecar, Spec: job{"serve"}},
		{Name: "import", Spec: job{"import"}},
	},
}

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer) error {
	var imports atomic.Int32
	work := func(ctx context.Context, j job) error {
		switch {
		case j.Task == "serve":
			<-ctx.Done()
		case j.Task == "import" && imports.Add(1) < 3:
			return errors.New("the source is not there yet")
		}
		return nil
	}
	// With podrun.OpenFolder in place of the memory, a second run would find the pod finished.
	pods, err := podrun.New(&goroutines{work: work}, new(podrun.MemoryStore), podrun.Config[job]{
		Backoff: restart.Backoff{Initial: 100 * time.Millisecond},
		OnEvent: func(_ podrun.Pod[job], e podrun.Event) { fmt.Fprintln(out, e.Message) },
	})
	if err != nil {
		return err
	}
	if err := pods.Update(pipeline); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		_, _ = pods.Wait(ctx, pipeline.ID, podrun.Status.Finished) // the events tell how it ended
	}()
	return pods.Run(ctx)
}
