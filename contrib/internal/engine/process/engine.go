//go:build unix

// Package process makes an engine of contrib's process runtime, which runs each
// container's command on the host.
package process

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/engine"
	"github.com/podrig/podrig/contrib/process"
	"github.com/podrig/podrig/pleg"
)

// Engine is an engine.Engine and a pleg.Watcher. Processes need no sandbox, so it
// shows a running one, with the pod's ID, for as long as a pod has a container.
type Engine struct{ *process.Runtime }

// Config is the runtime's.
type Config = process.Config

// New returns an Engine, having killed what an earlier one in that folder left.
func New(ctx context.Context, dir string, cfg Config) (*Engine, error) {
	runtime, err := process.Open(ctx, dir, cfg)
	if err != nil {
		return nil, err
	}
	return &Engine{runtime}, nil
}

// Check refuses what only a container could honour.
func (*Engine) Check(pod *v1.Pod) error {
	var errs []error
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if len(c.Command) == 0 {
			errs = append(errs, fmt.Errorf("container %s: command is required, since the process runtime has no images", c.Name))
		}
		if len(c.VolumeMounts) > 0 {
			errs = append(errs, fmt.Errorf("container %s: the process runtime cannot honour volumeMounts", c.Name))
		}
		for _, name := range slices.Sorted(maps.Keys(c.Resources.Limits)) {
			if name != v1.ResourceEphemeralStorage { // the agent enforces that one
				errs = append(errs, fmt.Errorf("container %s: the process runtime cannot enforce resources.limits.%s", c.Name, name))
			}
		}
	}
	return errors.Join(errs...)
}

// Durable is false: processes end with the agent.
func (*Engine) Durable() bool { return false }

// PodsWithCgroups implements engine.Engine. The process runtime removes its own.
func (*Engine) PodsWithCgroups() ([]pleg.PodID, error) { return nil, nil }

// List implements pleg.Runtime.
func (e *Engine) List(ctx context.Context) ([]pleg.Pod, error) {
	pods, err := e.Runtime.List(ctx)
	for i, pod := range pods {
		pods[i].Sandboxes = []pleg.Instance{{ID: string(pod.ID), State: pleg.StateRunning}}
	}
	return pods, err
}

// Inspect implements pleg.Runtime.
func (e *Engine) Inspect(ctx context.Context, id pleg.PodID) (pleg.PodStatus, error) {
	status, err := e.Runtime.Inspect(ctx, id)
	if status.Empty() {
		return status, err
	}
	status.Sandboxes = []pleg.SandboxStatus{{ID: string(id), State: pleg.StateRunning, CreatedAt: status.Containers[0].CreatedAt}}
	for i := range status.Containers {
		status.Containers[i].SandboxID = string(id)
	}
	return status, err
}

// StartSandbox has nothing to start.
func (*Engine) StartSandbox(_ context.Context, s engine.Sandbox) (string, error) {
	return string(s.Pod.UID), nil
}

// StartContainer starts the command. The runtime numbers the attempts as the agent
// does, and names the log file after its attempt.
func (e *Engine) StartContainer(ctx context.Context, c engine.Container) error {
	var env []string
	for _, v := range c.Spec.Env {
		env = append(env, v.Name+"="+v.Value)
	}
	_, err := e.Start(ctx, pleg.PodID(c.SandboxID), process.Container{
		Name:         c.Spec.Name,
		Command:      slices.Concat(c.Spec.Command, c.Spec.Args),
		Env:          env,
		Dir:          c.Spec.WorkingDir,
		LogDir:       filepath.Join(c.Sandbox.LogDir, filepath.Dir(c.LogFile)),
		OOMScoreAdj:  c.OOMScoreAdj,
		Image:        c.Spec.Image,
		PodName:      c.Sandbox.Pod.Name,
		PodNamespace: c.Sandbox.Pod.Namespace,
	})
	return err
}

// StopContainer signals the container's whole process group.
func (e *Engine) StopContainer(ctx context.Context, id string, grace time.Duration) error {
	return e.Stop(ctx, id, grace)
}

// RemoveContainer kills and forgets an instance.
func (e *Engine) RemoveContainer(ctx context.Context, id string) error { return e.Remove(ctx, id) }

// RemoveSandbox kills and forgets a pod's containers.
func (e *Engine) RemoveSandbox(ctx context.Context, id string) error {
	return e.Runtime.RemovePod(ctx, pleg.PodID(id))
}

// RemovePod is RemoveSandbox, since a pod has only one.
func (e *Engine) RemovePod(ctx context.Context, status pleg.PodStatus) error {
	return e.Runtime.RemovePod(ctx, status.ID)
}

// Layers is empty: processes write to the host's filesystems.
func (*Engine) Layers(context.Context) (map[pleg.PodID][]engine.Layer, error) { return nil, nil }

// ImageFS is zero: processes have no images.
func (*Engine) ImageFS() engine.ImageFS { return engine.ImageFS{} }
