package eviction_test

import (
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/evictiontest"
)

// The static pod is the largest and requests nothing, yet it stays, and would be
// admitted again. An agent calls Run in place of Step.
func Example() {
	ctx := context.Background()
	proxy := eviction.Pod{ID: "kube-proxy", Source: eviction.SourceStatic}
	batch := eviction.Pod{ID: "batch"}
	web := eviction.Pod{ID: "web", Requests: eviction.Resources{eviction.Memory: 256 << 20}}

	node := new(evictiontest.Node)
	node.SetCapacity(eviction.MemoryAvailable, 1<<30)
	node.SetPod(proxy, eviction.Usage{Memory: 500 << 20})
	node.SetPod(batch, eviction.Usage{Memory: 250 << 20})
	node.SetPod(web, eviction.Usage{Memory: 200 << 20})

	manager, err := eviction.New(node, node, eviction.Config{})
	if err != nil {
		log.Fatal(err)
	}
	decision, err := manager.Step(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(decision)
	fmt.Println(manager.Admit(ctx, proxy))
	fmt.Println(manager.Admit(ctx, batch))
	// Output:
	// evict batch: memory.available is 74Mi, and the hard threshold is 100Mi
	//   1: batch used 250Mi and requested 0, priority 0
	//   2: web used 200Mi and requested 256Mi, priority 0
	//   exempt (static pod): kube-proxy used 500Mi and requested 0
	// <nil>
	// eviction: pod rejected: Evicted: The node is under [MemoryPressure].
}

func ExamplePolicy() {
	policy, err := eviction.NewPolicy(eviction.Config{})
	if err != nil {
		log.Fatal(err)
	}
	now := time.Now()
	policy.Observe(now, eviction.Observation{Signals: map[eviction.Signal]eviction.Reading{
		eviction.NodeFSAvailable: {Available: 4 << 30, Capacity: 100 << 30},
	}})
	pods := []eviction.Pod{{ID: "logger"}}
	usage := map[string]eviction.Usage{"logger": {Local: eviction.DiskUsage{Bytes: 30 << 30}}}

	fmt.Println(policy.Conditions(now))
	fmt.Println(policy.Decide(policy.Breaches()[0], pods, usage).Eviction.Message)
	// Output:
	// [DiskPressure]
	// The node was low on ephemeral-storage: nodefs.available is 4Gi, and the hard threshold is 10Gi. The pod used 30Gi and requested 0.
}

func ExampleSettings_AddFlags() {
	var settings eviction.Settings
	flags := flag.NewFlagSet("agent", flag.ExitOnError)
	settings.AddFlags(flags)
	if err := flags.Parse([]string{"--eviction-hard=memory.available<1Gi,imagefs.available<0%"}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(settings.Thresholds())
	// Output:
	// [memory.available<1Gi nodefs.available<10% nodefs.inodesFree<5% imagefs.inodesFree<5%] <nil>
}

// A static pod is never evicted. With RestartCritical, one that has outgrown its request is
// restarted in place when no other pod is left.
func ExampleRestarter() {
	proxy := eviction.Pod{ID: "kube-proxy", Source: eviction.SourceStatic, Requests: eviction.Resources{eviction.Memory: 128 << 20}}
	node := new(evictiontest.Node) // a Restarter too
	node.SetCapacity(eviction.MemoryAvailable, 1<<30)
	node.SetPod(proxy, eviction.Usage{Memory: 1000 << 20})

	manager, err := eviction.New(node, node, eviction.Config{RestartCritical: true})
	if err != nil {
		log.Fatal(err)
	}
	decision, err := manager.Step(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(decision.Outcome, decision.Eviction.Pod, node.Running())
	// Output: Restart kube-proxy [kube-proxy]
}
