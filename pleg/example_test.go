package pleg_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
)

// An agent adopts the pods that it finds, and then follows their events.
func Example() {
	runtime := plegtest.NewRuntime(plegtest.Config{})
	container := runtime.StartContainer("web", "app")

	generator, err := pleg.New(runtime, pleg.Config{})
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() { _ = generator.Run(ctx) }()
	if err := generator.WaitForSync(ctx); err != nil {
		log.Fatal(err)
	}
	events := generator.Subscribe()
	defer events.Close()
	for id := range generator.All() {
		fmt.Println("adopted", id)
	}

	runtime.ExitContainer(container, 3)
	event, err := events.Next(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(event.Type, event.Pod, event.Name, event.ExitCode)
	// Output:
	// adopted web
	// ContainerDied web app 3
}

// A worker sees its own change after one inspect, though the period is an hour.
func ExampleGenerator_GetNewerThan() {
	runtime := plegtest.NewRuntime(plegtest.Config{})
	generator, err := pleg.New(runtime, pleg.Config{RelistPeriod: time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() { _ = generator.Run(ctx) }()

	runtime.StartContainer("web", "app")
	status, err := generator.GetNewerThan(ctx, "web", time.Now())
	if err != nil {
		log.Fatal(err)
	}
	app, _ := status.LatestContainer("app")
	fmt.Println(app.State)
	// Output: running
}

// A test can drive the generator a step at a time, without Run.
func ExampleGenerator_Relist() {
	runtime := plegtest.NewRuntime(plegtest.Config{})
	generator, err := pleg.New(runtime, pleg.Config{})
	if err != nil {
		log.Fatal(err)
	}
	runtime.StartSandbox("web", "10.0.0.7")
	if err := generator.Relist(context.Background()); err != nil {
		log.Fatal(err)
	}
	status, err := generator.Get("web")
	fmt.Println(status.IPs, err)
	// Output: [10.0.0.7] <nil>
}
