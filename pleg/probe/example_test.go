package probe_test

import (
	"context"
	"fmt"
	"log"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/probe"
)

func Example() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	changed := make(chan pleg.PodID, 1) // an agent would pass lifecycle's Wake
	prober, err := probe.New(func(id pleg.PodID) { changed <- id }, probe.Config{})
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = prober.Run(ctx) }()

	// The pod's worker does this with each status that it reads.
	status := pleg.PodStatus{ID: "web", Containers: []pleg.ContainerStatus{
		{ID: "server-0", Name: "server", State: pleg.StateRunning},
	}}
	err = prober.Sync(status, func(pleg.ContainerStatus) probe.Container {
		check := func(context.Context) error { return nil } // or probe.HTTP(url, nil)
		return probe.Container{Readiness: probe.Probe{Check: check}}
	})
	if err != nil {
		log.Fatal(err)
	}

	id := <-changed
	fmt.Println(id, "ready:", prober.Result(id, "server-0").Ready)
	// Output: web ready: true
}
