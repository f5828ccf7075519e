package plegtest_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
)

func ExampleRuntime() {
	rt := plegtest.NewRuntime(plegtest.Config{})
	rt.StartSandbox("web", "10.0.0.7")
	crashed := rt.StartContainer("web", "app")
	rt.ExitContainer(crashed, 1)
	rt.StartContainer("web", "app")

	status, _ := rt.Inspect(context.Background(), "web")
	for _, c := range status.Containers {
		fmt.Println(c.Name, c.Attempt, c.State)
	}
	fmt.Println(status.IPs, rt.InspectCalls("web"))
	// Output:
	// app 0 exited
	// app 1 running
	// [10.0.0.7] 1
}

func ExampleFaultyRuntime() {
	rt, err := plegtest.NewFaultyRuntime(plegtest.NewRuntime(plegtest.Config{}), plegtest.FaultConfig{
		Faults: plegtest.Faults{ErrorRate: 1},
		Match:  func(_ plegtest.Op, pod pleg.PodID) bool { return pod == "unlucky" },
	})
	if err != nil {
		panic(err)
	}
	_, err = rt.Inspect(context.Background(), "unlucky")
	fmt.Println(errors.Is(err, plegtest.ErrInjected))

	if err := rt.SetFaults(plegtest.Faults{}); err != nil {
		panic(err)
	}
	_, err = rt.Inspect(context.Background(), "unlucky")
	fmt.Println(err)
	// Output:
	// true
	// <nil>
}

// driver starts and stops the pods of the runtime under test.
type driver struct{ rt *plegtest.Runtime }

func (d driver) Start(_ context.Context, name string) (pleg.PodID, error) {
	id := pleg.PodID(name)
	d.rt.StartSandbox(id)
	d.rt.StartContainer(id, "app")
	return id, nil
}

func (d driver) Stop(_ context.Context, id pleg.PodID) (int, error) {
	app, _ := d.rt.Status(id).LatestContainer("app")
	d.rt.ExitContainer(app.ID, 3)
	return 3, nil
}

func (d driver) Remove(_ context.Context, id pleg.PodID) error {
	d.rt.RemovePod(id)
	return nil
}

func ExampleCheck() {
	rt := plegtest.NewRuntime(plegtest.Config{})
	fmt.Println(plegtest.Check(context.Background(), rt, driver{rt}, plegtest.CheckConfig{}))
	// Output: <nil>
}
