package sim

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/evictiontest"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
	"github.com/podrig/podrig/pleg/probe"
)

var (
	containerStarted = newEvent("container started")
	containerCrashed = newEvent("container crashed")
	containerHung    = newEvent("container hung")
	livenessFailed   = newEvent("container stopped for a failed probe")
	exitChecked      = newEvent("last exit removed after it was reported")
	runtimeRestarted = newEvent("runtime restarted")
	sandboxKilled    = newEvent("sandbox killed by a restart")
)

var errRuntimeDown = errors.New("the runtime is down")

// machine is the container runtime, and the truth about what runs. Every change
// goes through it.
type machine struct {
	*history
	cluster *cluster
	storage *storage
	plane   *plane
	fake    *plegtest.Runtime
	memory  *evictiontest.Node
	down    atomic.Bool
	hints   atomic.Int64 // sent
	hung    sync.Map     // the IDs of the containers that no longer answer
}

func describe(status pleg.PodStatus) string {
	var b strings.Builder
	for _, s := range status.Sandboxes {
		b.WriteString(s.ID + "=" + string(s.State) + " ")
	}
	for _, c := range status.Containers {
		b.WriteString(c.ID + "=" + string(c.State) + " ")
	}
	return b.String()
}

func runs(status pleg.PodStatus, name string) bool {
	for _, c := range status.Containers {
		if c.State == pleg.StateRunning && (name == "" || c.Name == name) {
			return true
		}
	}
	return false
}

func (m *machine) List(ctx context.Context) ([]pleg.Pod, error) {
	if m.down.Load() {
		return nil, errRuntimeDown
	}
	return m.fake.List(ctx)
}

func (m *machine) Inspect(ctx context.Context, id pleg.PodID) (pleg.PodStatus, error) {
	if m.down.Load() {
		return pleg.PodStatus{}, errRuntimeDown
	}
	return m.fake.Inspect(ctx, id)
}

func (m *machine) Watch(ctx context.Context, hint func(pleg.PodID)) error {
	if m.down.Load() {
		return errRuntimeDown
	}
	return m.fake.Watch(ctx, func(id pleg.PodID) {
		m.hints.Add(1)
		hint(id)
	})
}

// change makes one change to a pod, given its true status, and records the result.
func (m *machine) change(id pleg.PodID, apply func(pleg.PodStatus)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.fake.Status(id)
	apply(before)
	after := m.fake.Status(id)
	m.record(id, describe(after))
	if !runs(after, "") {
		m.memory.RemovePod(string(id))
	} else if !runs(before, "") {
		s := m.cluster.lookUp(id)
		m.memory.SetPod(s.pod(), eviction.Usage{Memory: s.request/2 + 20})
	}
}

func (m *machine) startSandbox(id pleg.PodID) {
	m.change(id, func(status pleg.PodStatus) {
		if s, _ := status.LatestSandbox(); s.State == pleg.StateRunning {
			m.run.violate(doubleStart, "a second sandbox beside %s", s.ID)
		}
		m.fake.StartSandbox(id, "192.0.2.1")
	})
}

func (m *machine) startContainer(id pleg.PodID, name string) (err error) {
	m.change(id, func(status pleg.PodStatus) {
		if s, _ := status.LatestSandbox(); s.State != pleg.StateRunning {
			err = errors.New("the sandbox has stopped")
			return
		}
		s := m.cluster.lookUp(id)
		for _, other := range m.fake.Pods() {
			if m.cluster.lookUp(other).name == s.name && runs(m.fake.Status(other), name) {
				m.run.violate(doubleStart, "%s of %s, while that of %s runs", name, id, other)
			}
		}
		if last, ran := status.LatestContainer(name); ran && name == "main" && s.isDone(last.ExitCode) {
			m.run.violate(lostExit, "%s runs again after %s", id, exitOf(last))
		}
		if s.volume != "" && !m.storage.isHere(s.volume) {
			m.run.violate(brokenPromise, "%s started without its volume %s", id, s.volume)
		}
		m.run.count(containerStarted)
		m.fake.StartContainer(id, name)
	})
	return err
}

func (m *machine) stopSandboxes(id pleg.PodID) {
	m.change(id, func(status pleg.PodStatus) {
		for _, s := range status.Sandboxes {
			m.fake.StopSandbox(s.ID)
		}
	})
}

func (m *machine) removeContainer(id pleg.PodID, container string) {
	m.change(id, func(status pleg.PodStatus) {
		m.checkRemoval(status, container)
		m.fake.RemoveContainer(container)
	})
}

// checkRemoval comes before one instance of a pod is removed or, for "", all. The
// latest one holds a container's exit and its count of restarts, so it may go only once
// the pod is deleted, or the control plane knows how it ended.
func (m *machine) checkRemoval(status pleg.PodStatus, container string) {
	s, reported := m.cluster.get(status.ID), m.plane.get(status.ID)
	if s.static && container == "" { // it may have been deleted and have come back
		return
	}
	for _, name := range s.containerNames() {
		if last, ran := status.LatestContainer(name); ran && (container == "" || container == last.ID) {
			m.run.count(exitChecked)
			if reported.ended == "" || !strings.Contains(reported.containers, exitOf(last)) {
				m.run.violate(lostExit, "%s was removed, and is reported as %+v", exitOf(last), reported)
			}
		}
	}
}

func (m *machine) removePod(id pleg.PodID) {
	m.change(id, func(status pleg.PodStatus) {
		m.checkRemoval(status, "")
		m.fake.RemovePod(id)
	})
}

func (m *machine) crash(id pleg.PodID, name string, code int) {
	m.change(id, func(status pleg.PodStatus) {
		c, found := status.LatestContainer(name)
		m.run.countIf(found && m.fake.ExitContainer(c.ID, code), containerCrashed)
	})
}

// anyPod rolls once whatever there is, so that later rolls do not depend on that.
func (m *machine) anyPod(d dice) pleg.PodID {
	roll, pods := d.IntN(1<<20), m.fake.Pods()
	if len(pods) == 0 {
		return "nobody"
	}
	return pods[roll%len(pods)]
}

func (m *machine) crashContainers(ctx context.Context, d dice) {
	for d.pause(ctx, 6*time.Second) {
		m.crash(m.anyPod(d), pick(d, "main", "main", "sidecar"), d.IntN(2))
	}
}

// hangContainers makes probed containers stop answering, for good.
func (m *machine) hangContainers(ctx context.Context, d dice) {
	for d.pause(ctx, 10*time.Second) {
		id := m.anyPod(d)
		if c, found := m.fake.Status(id).LatestContainer("main"); found && m.cluster.lookUp(id).probed {
			m.run.count(containerHung)
			m.hung.Store(c.ID, true)
		}
	}
}

func (m *machine) isHung(container string) bool {
	_, hung := m.hung.Load(container)
	return hung
}

// ping is a probe that is run through the runtime.
func (m *machine) ping(ctx context.Context, container string) error {
	switch {
	case m.down.Load():
		return probe.ErrNotRun
	case m.isHung(container):
		<-ctx.Done()
		return ctx.Err()
	}
	return nil
}

func (m *machine) stopUnhealthy(id pleg.PodID, container string) {
	if !m.isHung(container) {
		m.run.violate(brokenPromise, "%s failed its probes, and is well", container)
	}
	m.change(id, func(pleg.PodStatus) { m.run.countIf(m.fake.ExitContainer(container, 137), livenessFailed) })
}

func (m *machine) restartRuntime(ctx context.Context, d dice) {
	for d.pause(ctx, 100*time.Second) {
		m.run.count(runtimeRestarted)
		m.down.Store(true)
		m.fake.BreakStreams()
		if d.chance(0.4) {
			for _, id := range m.fake.Pods() {
				m.run.count(sandboxKilled)
				m.stopSandboxes(id)
			}
		}
		d.pause(ctx, 8*time.Second)
		m.down.Store(false)
	}
}
