package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/evictiontest"
	"github.com/podrig/podrig/opexec/attach/attachtest"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
	"github.com/podrig/podrig/podcache"
	"github.com/podrig/podrig/podcache/podcachetest"
	"github.com/podrig/podrig/workqueue/outbox"
)

const (
	mebibyte    = 1 << 20
	nodeMemory  = 1024 * mebibyte
	brokenImage = "broken" // exits as it starts
)

// fakeMachine is a machine in memory, made of the xxxtest packages.
type fakeMachine struct {
	*plegtest.FaultyRuntime
	*evictiontest.Node
	*attachtest.Driver[struct{}]
	truth *plegtest.Runtime // behind the faults

	mu       sync.Mutex // guards the fields below, and makes each change to truth one step
	started  int
	frozen   map[string]bool // by container ID
	mistakes []error
}

func newFakeMachine(clk clock.Clock, faults plegtest.FaultConfig) (*fakeMachine, error) {
	m := &fakeMachine{Node: &evictiontest.Node{Clock: clk}, truth: plegtest.NewRuntime(plegtest.Config{Clock: clk})}
	m.frozen = map[string]bool{}
	m.SetCapacity(eviction.MemoryAvailable, nodeMemory)
	faults.Clock = clk
	var err error
	if m.FaultyRuntime, err = plegtest.NewFaultyRuntime(m.truth, faults); err != nil {
		return nil, err
	}
	m.Driver, err = attachtest.NewDriver[struct{}](attachtest.Config{Seed: faults.Seed, Clock: clk})
	return m, err
}

// List settles which embedded List is meant.
func (m *fakeMachine) List(ctx context.Context) ([]pleg.Pod, error) { return m.FaultyRuntime.List(ctx) }

// do makes a change through the faults, which may delay it or lose its reply.
func (m *fakeMachine) do(ctx context.Context, op plegtest.Op, id pleg.PodID, change func()) error {
	return m.Do(ctx, op, id, func() error {
		m.mu.Lock()
		defer m.mu.Unlock()
		change()
		return nil
	})
}

func (m *fakeMachine) Start(ctx context.Context, id pleg.PodID, image string) error {
	return m.do(ctx, "start", id, func() {
		status := m.truth.Status(id)
		last, restarted := status.LatestContainer(containerName)
		m.expectLocked(last.State != pleg.StateRunning, id, "started twice")
		m.expectLocked(len(m.Nodes(string(id))) == 1, id, "started without its volume")

		m.started++
		next := pleg.ContainerStatus{
			ID: fmt.Sprint(id, "-", m.started), Name: containerName, Image: image,
			State: pleg.StateRunning, StartedAt: m.Clock.Now(),
		}
		if restarted {
			next.Attempt = last.Attempt + 1
		}
		if image == brokenImage {
			next.State = pleg.StateExited
			next.ExitCode = 1
			next.FinishedAt = next.StartedAt
		} else {
			m.SetPod(eviction.Pod{ID: string(id)}, eviction.Usage{Memory: 10 * mebibyte})
		}
		m.truth.Set(pleg.PodStatus{ID: id, Containers: append(status.Containers, next)})
	})
}

// Stop needs no deadline, as these containers stop when they are asked to.
func (m *fakeMachine) Stop(ctx context.Context, id pleg.PodID, _ time.Time) error {
	return m.do(ctx, "stop", id, func() {
		m.RemovePod(string(id))
		m.truth.ExitContainer(m.container(id).ID, 0)
	})
}

func (m *fakeMachine) Remove(ctx context.Context, id pleg.PodID, instances []pleg.ContainerStatus) error {
	return m.do(ctx, "remove", id, func() {
		for _, c := range instances {
			m.expectLocked(c.State == pleg.StateExited, id, "removed while it ran")
			m.truth.RemoveContainer(c.ID)
		}
	})
}

func (m *fakeMachine) Ping(_ context.Context, containerID string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.frozen[containerID] {
		return errors.New("no answer")
	}
	return nil
}

// container returns the pod's latest container, which is zero if it has none.
func (m *fakeMachine) container(id pleg.PodID) pleg.ContainerStatus {
	container, _ := m.truth.Status(id).LatestContainer(containerName)
	return container
}

func (m *fakeMachine) crash(id pleg.PodID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.truth.ExitContainer(m.container(id).ID, 1)
}

// freeze makes a pod's container run on without answering.
func (m *fakeMachine) freeze(id pleg.PodID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.frozen[m.container(id).ID] = true
}

// leak makes a pod use nearly all the memory.
func (m *fakeMachine) leak(id pleg.PodID) {
	m.SetUsage(string(id), eviction.Usage{Memory: nodeMemory - 90*mebibyte})
}

func (m *fakeMachine) expectLocked(ok bool, id pleg.PodID, mistake string) {
	if !ok {
		m.mistakes = append(m.mistakes, fmt.Errorf("%s %s at %s", id, mistake, m.Clock.Now().UTC().Format(time.RFC3339Nano)))
	}
}

// Err reports all that the agent should never have asked.
func (m *fakeMachine) Err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return errors.Join(m.Driver.Err(), errors.Join(m.mistakes...))
}

// fakeAPI is a control plane in memory.
type fakeAPI struct {
	*podcachetest.Source[pleg.PodID, spec]

	mu       sync.Mutex // guards the fields below
	states   map[pleg.PodID]string
	reported chan struct{} // closed and replaced by each report
}

func (f *fakeAPI) connect(cache podcache.Reader[pleg.PodID, spec]) controlPlane {
	f.Source = podcachetest.NewSource(cache)
	f.states = map[pleg.PodID]string{}
	f.reported = make(chan struct{})
	return f
}

func (f *fakeAPI) Send(_ context.Context, report outbox.Change[pleg.PodID, pleg.PodStatus]) error {
	state := "gone"
	if container, ok := report.Value.LatestContainer(containerName); ok {
		state = fmt.Sprintf("%s %s, attempt %d", container.Image, container.State, container.Attempt)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.states[report.Key] = state
	close(f.reported)
	f.reported = make(chan struct{})
	return nil
}

// await returns once the agent's last report of a pod is the wanted one.
func (f *fakeAPI) await(ctx context.Context, id pleg.PodID, want string) error {
	for {
		f.mu.Lock()
		state, reported := f.states[id], f.reported
		f.mu.Unlock()
		if state == want {
			return nil
		}
		select {
		case <-reported:
		case <-ctx.Done():
			return fmt.Errorf("%s is %q, not %q: %w", id, state, want, context.Cause(ctx))
		}
	}
}

// world is an agent among fakes.
type world struct {
	agent   *agent
	machine *fakeMachine
	api     *fakeAPI
}

func newWorld(clk clock.Clock, period time.Duration, faults plegtest.FaultConfig) (w world, err error) {
	if w.machine, err = newFakeMachine(clk, faults); err != nil {
		return w, err
	}
	w.api = new(fakeAPI)
	w.agent, err = newAgent(w.machine, w.api.connect, clk, period)
	return w, err
}
