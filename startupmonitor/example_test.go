package startupmonitor_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/startupmonitortest"
)

func Example() {
	ctx := context.Background()
	store := new(startupmonitortest.Store) // on a node: staticpod.New
	checker := new(startupmonitortest.Checker)
	checker.Script(1, startupmonitortest.Step{Status: startupmonitor.Status{Ready: true}})
	checker.Script(2, startupmonitortest.Step{Status: startupmonitor.Status{Hopeless: true}})

	for _, image := range []string{"app:good", "app:broken"} {
		revision, err := store.Install(ctx, startupmonitortest.Manifest(image))
		if err != nil {
			log.Fatal(err)
		}
		monitor, err := startupmonitor.New(store, checker, startupmonitor.Config{Revision: revision, NoStabilityWindow: true})
		if err != nil {
			log.Fatal(err)
		}
		result, err := monitor.Run(ctx)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("revision %d: %s; %d is live\n", revision, result.Outcome, result.LiveRevision)
	}
	// Output:
	// revision 1: Promoted; 1 is live
	// revision 2: FellBack; 1 is live
}

func ExampleConfig_Args() {
	fmt.Println(startupmonitor.Config{Revision: 8, Timeout: 10 * time.Minute}.Args())
	// Output: [--fallback-timeout-duration=10m0s --revision=8]
}
