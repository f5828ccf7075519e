package admission_test

import (
	"context"
	"fmt"
	"log"
	"maps"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/eviction/evictiontest"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

type spec struct {
	priority int32
	memory   int64
}

func describe(_ string, s spec) eviction.Pod {
	return eviction.Pod{Priority: s.priority, Requests: eviction.Resources{eviction.Memory: s.memory}}
}

type runner struct{}

func (runner) Sync(context.Context, lifecycle.Call[string, spec]) (lifecycle.Result, error) {
	return lifecycle.Result{}, nil
}

func (runner) Terminating(context.Context, lifecycle.Call[string, spec]) error { return nil }

func (runner) Terminated(_ context.Context, c lifecycle.Call[string, spec]) error {
	fmt.Printf("%s: %v\n", c.Key, c.Cause)
	return nil
}

// Only one of two pods fits, and it is the one of higher priority that runs.
func Example() {
	pods, err := admission.New(runner{}, describe, new(evictiontest.Node), admission.Config[string, spec]{
		Allocatable: eviction.Resources{eviction.Memory: 100},
	})
	if err != nil {
		log.Fatal(err)
	}
	pods.Replace(maps.All(map[string]spec{"batch": {priority: 0, memory: 60}, "web": {priority: 10, memory: 60}}))

	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		if err := pods.Wait(ctx, "batch"); err != nil {
			log.Print(err)
		}
		if err := pods.Shutdown(ctx); err != nil {
			log.Print(err)
		}
	}()
	if err := pods.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// batch: eviction: pod rejected: OutOfmemory: The node has too little of memory (requested 60, short by 20, allocatable 100).
	// web: lifecycle: shutting down
}

// With Wait, a pod that does not fit stays, and starts when there is room.
func Example_wait() {
	ctx, stop := context.WithCancel(context.Background())
	pods, err := admission.New(runner{}, describe, nil, admission.Config[string, spec]{
		Allocatable: eviction.Resources{eviction.Memory: 100},
		Wait:        true,
		Hooks: admission.Hooks[string, spec]{OnRejection: func(key string, _ spec, r eviction.RejectionError) {
			fmt.Println(key+":", r.Message)
			stop()
		}},
	})
	if err != nil {
		log.Fatal(err)
	}
	pods.Replace(maps.All(map[string]spec{"batch": {priority: 0, memory: 60}, "web": {priority: 10, memory: 60}}))
	if err := pods.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// batch: The node has too little of memory (requested 60, short by 20, allocatable 100). It waits for memory, held by web.
}
