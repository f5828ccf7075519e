//go:build unix

package processes_test

import (
	"context"
	"fmt"
	"os"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/contrib/kube/processes"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg/podrun"
)

func Example() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	dir, err := os.MkdirTemp("", "state")
	check(err)
	defer os.RemoveAll(dir)
	ctx, stop := context.WithCancel(context.Background())
	runtime, err := processes.Open(ctx, dir, processes.Config{})
	check(err)
	defer runtime.Close()
	runner, err := podrun.New(runtime, new(podrun.MemoryStore), podrun.Config[kube.Spec]{
		Eviction: eviction.Config{Settings: eviction.Settings{NoDefaults: true}}, // so that a full disk refuses no pod
	})
	check(err)
	done := make(chan error)
	go func() { done <- runner.Run(ctx) }()

	pod, err := kube.DecodePod([]byte(`
apiVersion: v1
kind: Pod
metadata: {name: greeter}
spec:
  restartPolicy: Never
  containers:
  - name: main
    env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
    command: [echo, hello from $(POD)]`))
	check(err)
	check(kube.NodeOf("edge-1", runtime).Update(runner, pod))
	status, err := runner.Wait(ctx, kube.PodID(pod), podrun.Status.Finished)
	check(err)
	check(runtime.Logs(ctx, kube.PodID(pod), v1.PodLogOptions{}, os.Stdout))
	fmt.Println(status.Phase)

	stop()
	check(<-done)
	// Output:
	// hello from greeter
	// Succeeded
}
