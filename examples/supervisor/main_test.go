package main

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
)

func TestThePipelineRunsInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		if err := run(&out); err != nil {
			t.Fatal(err)
		}
		rest := out.String()
		for _, line := range []string{
			"migrate exited with 0", "Started container cache", "import exited with 1", "import exited with 1",
			"import exited with 0", "Stopping container cache", "phase is Succeeded",
		} {
			var found bool
			if _, rest, found = strings.Cut(rest, line); !found {
				t.Fatalf("%q is missing, or out of order, in:\n%s", line, &out)
			}
		}
	})
}

func TestTheRuntimeKeepsTheContract(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := &goroutines{work: func(ctx context.Context, j job) error {
			if j.Task == "fail" {
				return errors.New("as it was told to")
			}
			<-ctx.Done()
			return nil
		}}
		pod := func(id pleg.PodID) podrun.Pod[job] {
			return podrun.Pod[job]{ID: id, Containers: []podrun.Container[job]{{Name: "serves"}, {Name: "fails", Spec: job{"fail"}}}}
		}
		if err := podruntest.CheckRuntime(t.Context(), runtime, podruntest.Contract[job]{Pod: pod, ExitCode: 1}); err != nil {
			t.Fatal(err)
		}
	})
}
