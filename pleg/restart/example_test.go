package restart_test

import (
	"fmt"
	"time"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/restart"
)

func ExampleBackoff_Decide() {
	now := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	status := pleg.PodStatus{Containers: []pleg.ContainerStatus{
		{Name: "server", Attempt: 2, State: pleg.StateExited, ExitCode: 1, FinishedAt: now},
	}}

	next := restart.Backoff{}.Decide(restart.OnFailure, status, "server", now)
	fmt.Println(next.Action, next.At.Sub(now), "for attempt", next.Attempt)
	// Output: wait 20s for attempt 3
}
