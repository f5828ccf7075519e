package capacity_test

import (
	"context"
	"fmt"
	"log"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/capacity"
)

type agent struct{}

func (agent) Evict(_ context.Context, e eviction.Eviction) error {
	fmt.Printf("%s: %s\n", e.Pod, e.Message)
	return nil
}

func Example() {
	ledger, err := capacity.New(
		eviction.Resources{eviction.CPU: 2000, capacity.Pods: 110},
		capacity.Config{Preempter: agent{}},
	)
	if err != nil {
		log.Fatal(err)
	}
	oneCore := eviction.Resources{eviction.CPU: 1000}
	for _, pod := range []eviction.Pod{
		{ID: "web", Requests: oneCore, Priority: 100},
		{ID: "batch", Requests: oneCore},
		{ID: "cache", Requests: oneCore},
		{ID: "etcd", Requests: oneCore, Source: eviction.SourceStatic},
	} {
		if err := ledger.Admit(context.Background(), pod); err != nil {
			fmt.Printf("%s: %v\n", pod, err)
			continue
		}
		fmt.Printf("%s: admitted\n", pod)
	}
	// Output:
	// web: admitted
	// batch: admitted
	// cache: eviction: pod rejected: OutOfcpu: The node has too little of cpu (requested 1000m, short by 1000m, allocatable 2000m).
	// batch: The pod was stopped to make room for the critical pod etcd.
	// etcd: admitted
}
