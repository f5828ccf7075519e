package podrun_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
	"github.com/podrig/podrig/pleg/restart"
)

// A job runs once, however often it is asked for.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	runtime := podruntest.NewRuntime(podruntest.RuntimeConfig[string]{ // or contrib/process, or contrib/cri
		Behavior: func(podrun.Instance[string]) podruntest.Behavior {
			return podruntest.Behavior{RunFor: time.Millisecond}
		},
	})
	pods, err := podrun.New(runtime, new(podrun.MemoryStore), podrun.Config[string]{})
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = pods.Run(ctx) }()

	backup := podrun.Pod[string]{ID: "backup", Policy: restart.Never, Containers: []podrun.Container[string]{{Name: "tar"}}}
	for range 2 {
		if err := pods.Replace(backup); err != nil {
			log.Fatal(err)
		}
		status, err := pods.Wait(ctx, "backup", podrun.Status.Finished)
		fmt.Println(status.Phase, runtime.Count(podruntest.OpStart), err)
	}
	// Output:
	// Succeeded 1 <nil>
	// Succeeded 1 <nil>
}
