//go:build unix

package process_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/podrig/podrig/contrib/process"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "runtime")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	// An agent would pass the runtime to pleg.New, to hear of every exit.
	runtime, err := process.Open(ctx, dir, process.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer runtime.Close()

	id, err := runtime.Start(ctx, "web", process.Container{
		Name:    "server",
		Command: []string{"sleep", "600"},
		Env:     []string{"PORT=8080"},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(runtime.Exec(ctx, id, []string{"sh", "-c", "echo nothing on $PORT; exit 1"}))

	if err := runtime.StopPod(ctx, "web", 30*time.Second); err != nil {
		log.Fatal(err)
	}
	status, _ := runtime.Inspect(ctx, "web")
	server, _ := status.LatestContainer("server")
	fmt.Println(server.State, server.ExitCode)

	// Output:
	// "sh" exited with 1: nothing on 8080
	// exited 143
}
