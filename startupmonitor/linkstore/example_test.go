//go:build unix

package linkstore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/linkstore"
)

// A configuration file is rolled forward, and back. For a server's binary, see
// examples/upgrade in the repository.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "linkstore")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	link, draft := filepath.Join(dir, "app.conf"), filepath.Join(dir, "draft")

	var loaded []byte
	store, err := linkstore.New(linkstore.Layout{Link: link, Dir: filepath.Join(dir, "store")}, linkstore.Config{
		Activate: func(context.Context, startupmonitor.Live) (err error) {
			loaded, err = os.ReadFile(link)
			return err
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	checker := startupmonitor.CheckerFunc(func(_ context.Context, watched startupmonitor.Live) (startupmonitor.Status, error) {
		valid := strings.HasPrefix(string(loaded), "port=")
		return startupmonitor.Status{Revision: watched.Revision, Ready: valid, Hopeless: !valid}, nil
	})
	monitor, err := startupmonitor.New(store, checker, startupmonitor.Config{NoStabilityWindow: true})
	if err != nil {
		log.Fatal(err)
	}

	for _, config := range []string{"port=80", "prot=81"} {
		if err := os.WriteFile(draft, []byte(config), 0o600); err != nil {
			log.Fatal(err)
		}
		if _, err := store.Install(ctx, draft, ""); err != nil {
			log.Fatal(err)
		}
		result, err := monitor.Run(ctx)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s: %s; %s is loaded\n", config, result.Outcome, loaded)
	}
	// Output:
	// port=80: Promoted; port=80 is loaded
	// prot=81: FellBack; port=80 is loaded
}
