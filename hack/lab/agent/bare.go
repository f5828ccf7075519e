//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// bare makes the CRI calls that no agent can do without.
type bare struct {
	conn   *grpc.ClientConn
	client runtimeapi.RuntimeServiceClient
	logs   string
	// seccomp confines the sandbox with the runtime's default profile, which runc compiles at each start.
	seccomp bool
}

// instance is a pod that bare has started.
type instance struct{ sandbox, container string }

func dial(endpoint string) (*grpc.ClientConn, error) {
	return grpc.NewClient(endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()))
}

func newBare(conn *grpc.ClientConn, logs string) *bare {
	return &bare{conn: conn, client: runtimeapi.NewRuntimeServiceClient(conn), logs: logs}
}

func (b *bare) start(ctx context.Context, p pod) (instance, error) {
	namespaces := &runtimeapi.NamespaceOption{Network: runtimeapi.NamespaceMode_NODE, Pid: runtimeapi.NamespaceMode_CONTAINER}
	config := &runtimeapi.PodSandboxConfig{
		Metadata:     &runtimeapi.PodSandboxMetadata{Name: p.name, Namespace: "default", Uid: p.revision},
		LogDirectory: b.logs,
		Linux:        &runtimeapi.LinuxPodSandboxConfig{SecurityContext: &runtimeapi.LinuxSandboxSecurityContext{NamespaceOptions: namespaces}},
	}
	if b.seccomp {
		config.Linux.SecurityContext.Seccomp = &runtimeapi.SecurityProfile{ProfileType: runtimeapi.SecurityProfile_RuntimeDefault}
	}
	sandbox, err := b.client.RunPodSandbox(ctx, &runtimeapi.RunPodSandboxRequest{Config: config})
	if err != nil {
		return instance{}, err
	}
	container, err := b.client.CreateContainer(ctx, &runtimeapi.CreateContainerRequest{
		PodSandboxId: sandbox.GetPodSandboxId(), SandboxConfig: config,
		Config: &runtimeapi.ContainerConfig{
			Metadata: &runtimeapi.ContainerMetadata{Name: "app"}, Image: &runtimeapi.ImageSpec{Image: image},
			Command: p.command(), LogPath: p.revision + ".log",
			Linux: &runtimeapi.LinuxContainerConfig{SecurityContext: &runtimeapi.LinuxContainerSecurityContext{NamespaceOptions: namespaces}},
		},
	})
	if err != nil {
		return instance{}, err
	}
	_, err = b.client.StartContainer(ctx, &runtimeapi.StartContainerRequest{ContainerId: container.GetContainerId()})
	return instance{sandbox.GetPodSandboxId(), container.GetContainerId()}, err
}

func (b *bare) end(ctx context.Context, i instance) error {
	if _, err := b.client.StopContainer(ctx, &runtimeapi.StopContainerRequest{ContainerId: i.container, Timeout: 30}); err != nil {
		return err
	}
	return b.removeSandbox(ctx, i.sandbox)
}

func (b *bare) removeSandbox(ctx context.Context, id string) error {
	if _, err := b.client.StopPodSandbox(ctx, &runtimeapi.StopPodSandboxRequest{PodSandboxId: id}); err != nil {
		return err
	}
	_, err := b.client.RemovePodSandbox(ctx, &runtimeapi.RemovePodSandboxRequest{PodSandboxId: id})
	return err
}

// removeAll empties the runtime, which is this run's own.
func (b *bare) removeAll(ctx context.Context) error {
	list, err := b.client.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{})
	var group errgroup.Group
	group.SetLimit(8)
	for _, sandbox := range list.GetItems() {
		group.Go(func() error { return b.removeSandbox(ctx, sandbox.GetId()) })
	}
	return errors.Join(err, group.Wait())
}

// is allows for the node's name, which a kubelet adds.
func (p pod) is(name string) bool { return name == p.name || name == p.name+"-node" }

func (b *bare) stopped(ctx context.Context, p pod) (bool, error) {
	list, err := b.client.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{})
	return !slices.ContainsFunc(list.GetItems(), func(s *runtimeapi.PodSandbox) bool {
		return p.is(s.GetMetadata().GetName()) && s.GetState() == runtimeapi.PodSandboxState_SANDBOX_READY
	}), err
}

func (b *bare) containerOf(ctx context.Context, p pod) (string, error) {
	list, err := b.client.ListContainers(ctx, &runtimeapi.ListContainersRequest{})
	for _, c := range list.GetContainers() {
		if p.is(c.GetLabels()["io.kubernetes.pod.name"]) {
			return c.GetId(), nil
		}
	}
	return "", errors.Join(fmt.Errorf("no container of %s", p.name), err)
}

func (c containerBench) bareLife(ctx context.Context) error {
	first := c.newPod()
	second := c.successor(first)
	var running instance
	err := c.record(startRow, bareCalls, func() (err error) {
		running, err = c.bare.start(ctx, first)
		return err
	})
	if err != nil {
		return err
	}
	if _, err := c.awaitSleeper(ctx, first); err != nil {
		return err
	}
	err = c.record(replaceRow, bareCalls, func() (err error) {
		if err = c.bare.end(ctx, running); err == nil {
			running, err = c.bare.start(ctx, second)
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.bare.removeSandbox(ctx, running.sandbox)
}

func (c containerBench) bareBurst(ctx context.Context) error {
	row, pods := c.manyPods()
	err := c.record(row, bareCalls, func() error {
		ctx, cancel := context.WithTimeout(ctx, 4*c.limit)
		defer cancel()
		var group errgroup.Group
		for _, p := range pods {
			group.Go(func() error {
				_, err := c.bare.start(ctx, p)
				return err
			})
		}
		return group.Wait()
	})
	return errors.Join(err, c.bare.removeAll(ctx))
}
