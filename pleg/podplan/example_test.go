package podplan_test

import (
	"fmt"
	"time"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
)

// An init container has succeeded, so the app is next.
func ExampleNext() {
	want := podplan.Pod[string]{Containers: []podplan.Container[string]{
		{Name: "migrate", Role: podplan.RoleInit},
		{Name: "web"},
	}}
	now := time.Now()
	var seen podplan.Observed
	seen.Update(pleg.PodStatus{Containers: []pleg.ContainerStatus{{ID: "1", Name: "migrate", State: pleg.StateExited}}}, now)

	plan := podplan.Next(want, seen, now)
	status := podplan.Describe(want, plan.Observed, now)
	fmt.Println(plan.Begin)
	fmt.Println(status.Phase, status.Container("web").Reason)
	// Output:
	// [the start of container web]
	// Pending PodInitializing
}
