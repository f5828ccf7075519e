package main

import (
	"strings"
	"testing"
	"testing/synctest"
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
