// Miniagent joins podrig's parts by hand, for those who want only some of them: pleg to see
// the runtime, admission's workers to take each pod through its life, restart for the backoff,
// and an outbox for the reports. Package podrun does all of this, and more, in one call.
//
// The agent is in agent.go and pods.go, and agent_test.go crashes and fuzzes it. This file runs
// a job under it, on a runtime in memory, and prints the reports.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
	"github.com/podrig/podrig/pleg/restart"
)

func main() {
	if err := demo(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func demo(out io.Writer) error {
	failsOnce := func(c podrun.Instance[spec]) podruntest.Behavior {
		return podruntest.Behavior{RunFor: 100 * time.Millisecond, ExitCode: max(1-c.Attempt, 0)}
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	a := &agent{
		runtime: podruntest.NewRuntime(podruntest.RuntimeConfig[spec]{Behavior: failsOnce}),
		store:   new(podrun.MemoryStore),
		plane:   oneJob{out, stop},
	}
	return a.run(ctx, nil, time.Second) // with no node to watch, no pod is evicted
}

// oneJob is a control plane that is done when its job is.
type oneJob struct {
	out  io.Writer
	done func()
}

func (oneJob) Pods(context.Context) ([]pod, error) {
	return []pod{{ID: "backup", Policy: restart.OnFailure, Containers: []podrun.Container[spec]{{Name: "main"}}}}, nil
}

func (j oneJob) Report(_ context.Context, r report) error {
	fmt.Fprintf(j.out, "%s is %s, after %d restarts\n", r.Pod.ID, r.Status.Phase, r.Status.Container("main").Restarts)
	if r.Status.Finished() {
		j.done()
	}
	return nil
}
