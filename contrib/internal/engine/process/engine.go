//go:build unix

// Package process is an engine that runs each container's command as a process
// group on the host. It needs no root, ignores images and isolates nothing.
package process

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/engine"
	"github.com/podrig/podrig/pleg"
)

// Engine is an engine.Engine and a pleg.Watcher.
type Engine struct {
	owner   string
	janitor *janitor
	waits   sync.WaitGroup

	mu       sync.Mutex
	pods     map[pleg.PodID]*pleg.PodStatus
	podOf    map[string]pleg.PodID // by sandbox or container ID
	running  map[string]*group     // by container ID
	watchers map[*func(pleg.PodID)]struct{}
}

// New returns an Engine, having killed what an earlier one of that owner left.
func New(owner string) (*Engine, error) {
	j, err := startJanitor()
	if err != nil {
		return nil, err
	}
	finishSearch := killMarked(owner + "/")
	finishSearch()
	return &Engine{
		owner:    owner,
		janitor:  j,
		pods:     map[pleg.PodID]*pleg.PodStatus{},
		podOf:    map[string]pleg.PodID{},
		running:  map[string]*group{},
		watchers: map[*func(pleg.PodID)]struct{}{},
	}, nil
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
		if len(c.Resources.Limits) > 0 {
			errs = append(errs, fmt.Errorf("container %s: the process runtime cannot enforce resources.limits", c.Name))
		}
	}
	return errors.Join(errs...)
}

// Durable is false: processes end with the agent.
func (*Engine) Durable() bool { return false }

// StartSandbox records a sandbox, which here is only a name for its containers.
func (e *Engine) StartSandbox(_ context.Context, s engine.Sandbox) (string, error) {
	id, podID := rand.Text(), pleg.PodID(s.Pod.UID)
	e.change(podID, func(pod *pleg.PodStatus) {
		pod.Name, pod.Namespace = s.Pod.Name, s.Pod.Namespace
		pod.Sandboxes = append(pod.Sandboxes,
			pleg.SandboxStatus{ID: id, Attempt: s.Attempt, State: pleg.StateRunning, CreatedAt: time.Now()})
		e.podOf[id] = podID
	})
	return id, nil
}

// StartContainer starts the command. One that cannot start has exited with 128,
// as on containerd.
func (e *Engine) StartContainer(_ context.Context, c engine.Container) error {
	podID, ok := e.find(c.SandboxID)
	if !ok {
		return fmt.Errorf("no sandbox %s", c.SandboxID)
	}
	now := time.Now()
	status := pleg.ContainerStatus{
		ID: rand.Text(), Name: c.Spec.Name, SandboxID: c.SandboxID, Attempt: c.Attempt,
		Image: c.Spec.Image, State: pleg.StateRunning, CreatedAt: now, StartedAt: now,
	}
	g, err := startGroup(c, e.owner+"/"+status.ID, e.janitor)
	if err != nil {
		status.State, status.ExitCode, status.FinishedAt = pleg.StateExited, 128, now
		status.Reason, status.Message = "StartError", err.Error()
	}
	e.change(podID, func(pod *pleg.PodStatus) {
		pod.Containers = append(pod.Containers, status)
		e.podOf[status.ID] = podID
		if err == nil {
			e.running[status.ID] = g
			e.waits.Go(func() { g.wait(func(code int) { e.exited(podID, status.ID, code) }) })
		}
	})
	return err
}

func (e *Engine) exited(podID pleg.PodID, id string, code int) {
	e.change(podID, func(pod *pleg.PodStatus) {
		delete(e.running, id)
		for i := range pod.Containers {
			if c := &pod.Containers[i]; c.ID == id {
				c.State, c.ExitCode, c.FinishedAt, c.Reason = pleg.StateExited, code, time.Now(), "Completed"
				if code != 0 {
					c.Reason = "Error"
				}
			}
		}
	})
}

// StopContainer signals the container's whole group.
func (e *Engine) StopContainer(ctx context.Context, id string, grace time.Duration) error {
	e.mu.Lock()
	g := e.running[id]
	e.mu.Unlock()
	if g == nil {
		return nil
	}
	return g.stop(ctx, grace)
}

// RemoveContainer kills and forgets an instance.
func (e *Engine) RemoveContainer(ctx context.Context, id string) error {
	if err := e.StopContainer(ctx, id, 0); err != nil {
		return err
	}
	e.forget(id)
	return nil
}

// RemoveSandbox kills and forgets a sandbox and its containers.
func (e *Engine) RemoveSandbox(ctx context.Context, id string) error {
	podID, _ := e.find(id)
	for _, c := range e.status(podID).Containers {
		if c.SandboxID != id {
			continue
		}
		if err := e.RemoveContainer(ctx, c.ID); err != nil {
			return err
		}
	}
	e.forget(id)
	return nil
}

// Usage sums the resident memory of each pod's processes.
func (e *Engine) Usage(context.Context) (map[pleg.PodID]engine.Usage, error) {
	e.mu.Lock()
	podOf := make(map[*group]pleg.PodID, len(e.running))
	for id, g := range e.running {
		podOf[g] = e.podOf[id]
	}
	e.mu.Unlock()
	return measure(podOf)
}

// Close kills every container.
func (e *Engine) Close() error {
	e.mu.Lock()
	groups := slices.Collect(maps.Values(e.running))
	e.mu.Unlock()
	var errs []error
	for _, g := range groups {
		errs = append(errs, g.stop(context.Background(), 0))
	}
	e.waits.Wait()
	return errors.Join(append(errs, e.janitor.close())...)
}
