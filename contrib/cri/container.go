//go:build unix

package cri

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/internal/poddir"
	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
)

const versionAnnotation = "podrig.version"

// StartContainer implements [podrun.Runtime]. It follows a [Node.Pull]. An error has a kubelet's
// reason. Once it has called the runtime, it waits up to 10 seconds beyond its context for the answer.
func (n *Node) StartContainer(ctx context.Context, c podrun.Instance[kube.Spec]) (string, error) {
	image, release := n.heldImage(c)
	defer release()
	if image == nil {
		return "", errors.New("cri: Pull has to come before each StartContainer")
	}
	sandbox, err := n.sandboxConfig(c.Pod.Sandbox.Pod, c.Sandbox.Attempt)
	if err != nil {
		return "", startError("CreateContainerConfigError", err)
	}
	config, err := n.containerConfig(ctx, c, image)
	if err != nil {
		return "", startError("CreateContainerConfigError", err)
	}

	ctx, cancel := finishing(ctx)
	defer cancel()
	created, err := n.client.CreateContainer(ctx, &runtimeapi.CreateContainerRequest{PodSandboxId: c.Sandbox.ID, SandboxConfig: sandbox, Config: config})
	if err != nil {
		return "", startError("CreateContainerError", err)
	}
	n.starting.Store(created.GetContainerId(), true)
	defer n.starting.Delete(created.GetContainerId())
	if _, err := n.client.StartContainer(ctx, &runtimeapi.StartContainerRequest{ContainerId: created.GetContainerId()}); err != nil {
		return "", startError("RunContainerError", withoutArguments(err, config))
	}
	return created.GetContainerId(), nil
}

// withoutArguments keeps secrets out of an error, if a whole command line was given as the
// program. The runtime quotes that.
func withoutArguments(err error, config *runtimeapi.ContainerConfig) error {
	command := slices.Concat(config.GetCommand(), config.GetArgs())
	if len(command) == 0 {
		return err
	}
	if words := strings.Fields(command[0]); len(words) > 1 && strings.Contains(err.Error(), words[0]) {
		return fmt.Errorf("cannot run %q: each argument has to be an element of its own", words[0]+" ...")
	}
	return err
}

// containerConfig also makes the files that the container mounts.
func (n *Node) containerConfig(ctx context.Context, instance podrun.Instance[kube.Spec], image *runtimeapi.Image) (*runtimeapi.ContainerConfig, error) {
	pod := instance.Pod.Sandbox.Pod
	c, err := n.environment(instance).Resolve(ctx, pod, instance.Spec.Container)
	if err != nil {
		return nil, err
	}
	security, err := n.containerSecurity(pod, c, image)
	if err != nil {
		return nil, err
	}
	config := &runtimeapi.ContainerConfig{
		Metadata:   &runtimeapi.ContainerMetadata{Name: c.Name, Attempt: uint32(instance.Attempt)},
		Image:      &runtimeapi.ImageSpec{Image: image.GetId(), UserSpecifiedImage: c.Image},
		Command:    c.Command,
		Args:       c.Args,
		WorkingDir: c.WorkingDir,
		Stdin:      c.Stdin,
		StdinOnce:  c.StdinOnce,
		Tty:        c.TTY,
		LogPath:    poddir.LogFile(c.Name, instance.Attempt),
		Labels:     n.labels(pod),
		Annotations: map[string]string{
			versionAnnotation:       instance.Version,
			messagePolicyAnnotation: string(c.TerminationMessagePolicy),
			messageLimitAnnotation:  strconv.Itoa(maxMessagesOfPod / max(len(pod.Spec.InitContainers)+len(pod.Spec.Containers), 1)),
		},
		Linux: &runtimeapi.LinuxContainerConfig{Resources: n.containerResources(pod, c, instance.Spec.Source), SecurityContext: security},
	}
	config.Labels["io.kubernetes.container.name"] = c.Name
	for _, env := range c.Env {
		variable := &runtimeapi.KeyValue{Key: env.Name}
		setText(&variable.Value, env.Value)
		config.Envs = append(config.Envs, variable)
	}

	// The folder is made again in case somebody removed it under the sandbox.
	if err := n.folder(pod).Create(); err != nil {
		return nil, err
	}
	if config.Mounts, err = n.volumeMounts(ctx, pod, c); err != nil {
		return nil, err
	}
	hosts, err := n.writeHosts(pod, instance.IPs)
	if err != nil {
		return nil, err
	}
	message := n.messagePath(config) // this also makes the log's folder
	if err := writeMounted(message, nil, 0o666); err != nil {
		return nil, err
	}
	mountUnlessTaken := func(file, at string) {
		if !slices.ContainsFunc(config.Mounts, func(m *runtimeapi.Mount) bool { return m.GetContainerPath() == at }) {
			config.Mounts = append(config.Mounts, &runtimeapi.Mount{HostPath: file, ContainerPath: at, SelinuxRelabel: true})
		}
	}
	mountUnlessTaken(hosts, hostsFile)
	mountUnlessTaken(message, path.Join("/", cmp.Or(c.TerminationMessagePath, v1.TerminationMessagePathDefault)))
	return config, nil
}

func (n *Node) environment(instance podrun.Instance[kube.Spec]) kube.Environment {
	env := kube.Environment{PodIPs: instance.IPs, Objects: n.cfg.Objects, Allocatable: n.Allocatable()}
	// Finding the node's address takes a while, and only a reference needs it.
	if slices.ContainsFunc(instance.Spec.Container.Env, func(v v1.EnvVar) bool { return v.ValueFrom != nil }) {
		env.HostIPs = n.HostIPs()
	}
	return env
}

// setText fills a field that is a string in cri-api v0.36 and bytes in v0.37,
// either of which a consumer's module may select.
func setText[T string | []byte](field *T, text string) { *field = T(text) }

// Remove implements [podrun.Runtime].
func (n *Node) Remove(ctx context.Context, id string) error {
	if id == "" { // as a filter, it would match every container
		return nil
	}
	return n.removeContainers(ctx, &runtimeapi.ContainerFilter{Id: id, LabelSelector: n.reader.cfg.Labels})
}

func (n *Node) removeContainers(ctx context.Context, filter *runtimeapi.ContainerFilter) error {
	containers, err := n.reader.containers(ctx, filter)
	for _, c := range containers {
		// The logs go first, since only the container leads to them.
		folder := n.state.Pod(pleg.PodID(c.GetLabels()[PodUIDLabel]))
		err = errors.Join(err, folder.RemoveInstance(c.GetMetadata().GetName(), int(c.GetMetadata().GetAttempt())))
		_, failed := n.client.RemoveContainer(ctx, &runtimeapi.RemoveContainerRequest{ContainerId: c.GetId()})
		err = errors.Join(err, unlessGone(ctx, "removing container "+c.GetId(), failed))
	}
	return err
}
