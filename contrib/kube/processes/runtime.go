//go:build unix

// Package processes runs v1.Pods as commands on the host, through contrib/process. It needs no
// root and no images, and isolates nothing.
//
//	runtime, err := processes.Open(ctx, "state", processes.Config{})
//	runner, err := podrun.New(runtime, store, podrun.Config[kube.Spec]{})
//
// A container is its command and args, with its variables and its workingDir. Its image is only
// shown. Pods have the host's network, user and files, and what would need anything else is
// refused by name: see [Runtime.CheckPod].
package processes

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/poddir"
	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/contrib/kube/probes"
	"github.com/podrig/podrig/contrib/process"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
)

// Config configures a Runtime. Its zero value works.
type Config struct {
	Process process.Config
	// Objects supplies the Secrets and ConfigMaps that variables name. With none, none exists.
	Objects kube.Objects
	// HostIPs are the node's addresses, for pods' variables. Default: 127.0.0.1.
	HostIPs []string
}

// Runtime is a [kube.Runtime]. It has the abilities of the runtime that it embeds.
type Runtime struct {
	*process.Runtime
	state *poddir.State
	env   kube.Environment
}

var _ kube.Runtime = (*Runtime)(nil)

// Open creates and locks the state folder dir. Each pod's logs are in pods/pod-UID there, as on
// contrib/cri. The context bounds only the opening.
func Open(ctx context.Context, dir string, cfg Config) (*Runtime, error) {
	state, err := poddir.Open(dir)
	if err != nil {
		return nil, fmt.Errorf("processes: %w", err)
	}
	if err := state.Claim("as processes", cfg.Process.Adopt); err != nil {
		return nil, errors.Join(fmt.Errorf("processes: %w", err), state.Close())
	}
	runtime, err := process.Open(ctx, filepath.Join(state.Path(), "process"), cfg.Process)
	if err != nil {
		return nil, errors.Join(err, state.Close())
	}
	env := kube.Environment{Objects: cfg.Objects, HostIPs: slices.Clone(cfg.HostIPs), Allocatable: runtime.Allocatable()}
	if len(env.HostIPs) == 0 {
		env.HostIPs = []string{"127.0.0.1"}
	}
	return &Runtime{runtime, state, env}, nil
}

// Close is that of [process.Runtime], and unlocks the state folder.
func (r *Runtime) Close() error { return errors.Join(r.Runtime.Close(), r.state.Close()) }

// Name returns "process".
func (*Runtime) Name() string { return "process" }

// HostIPs returns [Config.HostIPs], or their default.
func (r *Runtime) HostIPs() []string { return slices.Clone(r.env.HostIPs) }

// List also shows the pods of which an earlier agent left only a folder, so that those go too.
func (r *Runtime) List(ctx context.Context) ([]pleg.Pod, error) {
	pods, err := r.Runtime.List(ctx)
	return r.state.WithLeftovers(pods), err
}

// StartContainer implements [podrun.Runtime].
func (r *Runtime) StartContainer(ctx context.Context, c podrun.Instance[kube.Spec]) (string, error) {
	pod, folder := c.Pod.Sandbox.Pod, r.state.Pod(c.Pod.ID)
	resolved, err := r.env.Resolve(ctx, pod, c.Spec.Container)
	if err == nil {
		err = prepare(folder, pod)
	}
	if err != nil {
		return "", &podrun.StartError{Reason: "CreateContainerConfigError", Err: err}
	}
	// Instances that died with an agent are forgotten, so nothing else removes their logs.
	_ = folder.RemoveInstance(c.Name, c.Attempt-3)

	spec := process.Container{
		Name: c.Name, Image: resolved.Image, Command: slices.Concat(resolved.Command, resolved.Args), Dir: resolved.WorkingDir,
		LogDir:      filepath.Join(folder.Logs(), c.Name),
		OOMScoreAdj: kube.OOMScoreAdj(pod, resolved, c.Spec.Source, eviction.Criticality{}, r.env.Allocatable[eviction.Memory]),
	}
	for _, variable := range resolved.Env {
		spec.Env = append(spec.Env, variable.Name+"="+variable.Value)
	}
	return r.Runtime.StartContainer(ctx, podrun.Instance[process.Container]{
		Pod:  podrun.Pod[process.Container]{ID: c.Pod.ID, Name: c.Pod.Name, Namespace: c.Pod.Namespace},
		Name: c.Name, Attempt: c.Attempt, Version: c.Version, Spec: spec,
	})
}

func prepare(folder poddir.Pod, pod *v1.Pod) error {
	if err := folder.Create(); err != nil {
		return err
	}
	for _, volume := range pod.Spec.Volumes {
		var err error
		if volume.HostPath != nil {
			err = poddir.HostPath(volume.HostPath)
		} else {
			_, err = folder.EmptyDir(volume.Name, nil)
		}
		if err != nil {
			return fmt.Errorf("volume %s: %w", volume.Name, err)
		}
	}
	return nil
}

// RemovePod implements [podrun.PodRemover].
func (r *Runtime) RemovePod(ctx context.Context, id pleg.PodID) error {
	if err := r.Runtime.RemovePod(ctx, id); err != nil {
		return err
	}
	return r.state.RemovePod(id)
}

// CheckGRPC implements [podrun.GRPCChecker].
func (*Runtime) CheckGRPC(ctx context.Context, address, service string) error {
	return probes.GRPC(address, service)(ctx)
}

// Node implements [podrun.Host]. It also holds emptyDirs to their sizeLimit.
func (r *Runtime) Node() admission.Node {
	if host := r.Runtime.Node(); host != nil {
		return node{host, r.state}
	}
	return nil
}

type node struct {
	admission.Node
	state *poddir.State
}

func (n node) Watch(ctx context.Context, resource eviction.Resource, wake func()) error {
	if watcher, ok := n.Node.(eviction.Watcher); ok {
		return watcher.Watch(ctx, resource, wake)
	}
	return errors.ErrUnsupported
}

func (n node) StorageUsage(ctx context.Context, pods []eviction.Pod) (map[string]eviction.Storage, error) {
	usage := make(map[string]eviction.Storage, len(pods))
	var errs []error
	for _, pod := range pods {
		_, parts, err := n.state.Pod(pleg.PodID(pod.ID)).Measure(ctx)
		usage[pod.ID], errs = parts, append(errs, err)
	}
	return usage, errors.Join(errs...)
}
