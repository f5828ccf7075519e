//go:build unix

package cri_test

import (
	"context"
	"log"
	"os"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/pleg/podrun"
)

// This runs a job on containerd, and prints its output.
func ExampleOpen() {
	ctx := context.Background()
	node, err := cri.Open(ctx, "unix:///run/containerd/containerd.sock", "/var/lib/agent", cri.NodeConfig{})
	if err != nil {
		log.Fatal(err)
	}
	store, err := podrun.OpenFolder("/var/lib/agent/store")
	if err != nil {
		log.Fatal(err)
	}
	runner, err := podrun.New[kube.Spec](node, store, podrun.Config[kube.Spec]{})
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Fatal(runner.Run(ctx)) }()

	job := v1.Pod{Spec: v1.PodSpec{
		RestartPolicy: v1.RestartPolicyNever,
		Containers:    []v1.Container{{Name: "main", Image: "busybox", Command: []string{"date"}}},
	}}
	job.Name = "job"
	if err := kube.NodeOf("edge-1", node).Update(runner, &job); err != nil {
		log.Fatal(err)
	}
	if _, err := runner.Wait(ctx, kube.PodID(&job), podrun.Status.Finished); err != nil {
		log.Fatal(err)
	}
	if err := node.Logs(ctx, kube.PodID(&job), v1.PodLogOptions{}, os.Stdout); err != nil {
		log.Fatal(err)
	}
}
