package staticpod_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/podrig/podrig/startupmonitor/startupmonitortest"
	"github.com/podrig/podrig/startupmonitor/staticpod"
)

func ExampleStore_Install() {
	dir, err := os.MkdirTemp("", "staticpod")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	store, err := staticpod.New(staticpod.Layout{
		TargetName:   "app",
		ManifestsDir: filepath.Join(dir, "manifests"),
		ResourceDir:  filepath.Join(dir, "resources"),
	}, startupmonitortest.JSONCodec{}, staticpod.Config{}) // on a node: kube.Codec{}
	if err != nil {
		log.Fatal(err)
	}
	for _, image := range []string{"app:1", "app:2", "app:2"} {
		fmt.Println(store.Install(context.Background(), startupmonitortest.Manifest(image)))
	}
	// Output:
	// 1 <nil>
	// 2 <nil>
	// 2 <nil>
}
