package cri_test

import (
	"context"
	"fmt"
	"log"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/pleg"
)

// This prints the events of every pod on a node.
func Example() {
	ctx := context.Background()
	conn, err := cri.Dial(ctx, "unix:///run/containerd/containerd.sock")
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	runtime, err := cri.New(conn, cri.Config{})
	if err != nil {
		log.Fatal(err)
	}
	generator, err := pleg.New(runtime, pleg.Config{})
	if err != nil {
		log.Fatal(err)
	}

	events := generator.Subscribe()
	go func() {
		defer events.Close()
		log.Print(generator.Run(ctx))
	}()
	for {
		event, err := events.Next(ctx)
		if err != nil {
			return
		}
		fmt.Println(event.Type, event.Pod, event.Name)
	}
}

func ExampleDial() {
	_, err := cri.Dial(context.Background(), "npipe:////./pipe/containerd")
	fmt.Println(err)
	// Output: cri: endpoint "npipe:////./pipe/containerd" is not of the form unix:///PATH
}
