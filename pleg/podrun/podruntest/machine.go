package podruntest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
)

// The exit codes of a container that SIGKILL or SIGTERM has ended.
const (
	killedCode     = 137
	terminatedCode = 143
)

// machine is the state of a Runtime. Its methods need mu to be held.
type machine[C any] struct {
	cfg RuntimeConfig[C]

	mu        sync.Mutex
	pods      map[pleg.PodID]*pod
	instances map[string]*instance
	sandboxes map[string]*sandbox
	serial    int                                           // of the latest ID
	hints     map[*func(pleg.PodID)]context.CancelCauseFunc // each ends its stream
	broken    int                                           // while it is positive, no stream of hints can be opened
	muted     int                                           // while it is positive, hints are lost
	observe   func(*instance)                               // if set, it is told of each new state

	calls    []Call
	counts   map[Op]int
	failures map[Match]error
	hangs    map[Match]chan struct{}
}

type pod struct {
	id              pleg.PodID
	name, namespace string
	instances       []*instance
	sandboxes       []*sandbox
}

type sandbox struct {
	pleg.SandboxStatus
	pod *pod
	ip  string // empty once it has been stopped
}

type instance struct {
	pleg.ContainerStatus
	pod        *pod
	podVersion string
	behavior   Behavior
	signalled  bool
	timers     []*alarm.Timer // each ends it
	exited     chan struct{}
}

func (i *instance) running() bool { return i.State == pleg.StateRunning }

func (m *machine[C]) podOf(spec podrun.Pod[C]) *pod {
	p := m.pods[spec.ID]
	if p == nil {
		p = &pod{id: spec.ID, name: spec.Name, namespace: spec.Namespace}
		m.pods[spec.ID] = p
	}
	return p
}

func (m *machine[C]) newID(pod pleg.PodID, name string) string {
	m.serial++
	return fmt.Sprintf("%s/%s#%d", pod, name, m.serial)
}

// changed tells the watchers, and forgets a pod of which nothing is left.
func (m *machine[C]) changed(p *pod) {
	if len(p.instances)+len(p.sandboxes) == 0 {
		delete(m.pods, p.id)
	}
	if m.muted > 0 {
		return
	}
	for hint := range m.hints {
		(*hint)(p.id)
	}
}

func (m *machine[C]) stateChanged(i *instance) {
	m.changed(i.pod)
	if m.observe != nil {
		m.observe(i)
	}
}

func (m *machine[C]) status(id pleg.PodID) pleg.PodStatus {
	status := pleg.PodStatus{ID: id}
	p := m.pods[id]
	if p == nil {
		return status
	}
	status.Name, status.Namespace = p.name, p.namespace
	for _, s := range p.sandboxes {
		status.Sandboxes = append(status.Sandboxes, s.SandboxStatus)
		if s.ip != "" {
			status.IPs = []string{s.ip}
		}
	}
	for _, i := range p.instances {
		status.Containers = append(status.Containers, i.ContainerStatus)
	}
	return status
}

func (m *machine[C]) list() []pleg.Pod {
	pods := make([]pleg.Pod, 0, len(m.pods))
	for _, id := range slices.Sorted(maps.Keys(m.pods)) {
		listed := pleg.Pod{ID: id}
		for _, s := range m.pods[id].sandboxes {
			listed.Sandboxes = append(listed.Sandboxes, pleg.Instance{ID: s.ID, State: s.State})
		}
		for _, i := range m.pods[id].instances {
			listed.Containers = append(listed.Containers, pleg.Instance{ID: i.ID, State: i.State})
		}
		pods = append(pods, listed)
	}
	return pods
}

func (m *machine[C]) checkSandbox(id string) error {
	if s := m.sandboxes[id]; id != "" && (s == nil || s.State != pleg.StateRunning) {
		return fmt.Errorf("the sandbox %s does not run", id)
	}
	return nil
}

func (m *machine[C]) create(c podrun.Instance[C], behavior Behavior) (*instance, error) {
	if err := m.checkSandbox(c.Sandbox.ID); err != nil {
		return nil, err
	}
	p := m.podOf(c.Pod)
	for _, other := range p.instances {
		if other.Name == c.Name && other.Attempt == c.Attempt {
			return nil, fmt.Errorf("attempt %d of %s is taken by %s", c.Attempt, c.Name, other.ID)
		}
	}
	behavior.Commands = maps.Clone(behavior.Commands)
	i := &instance{pod: p, podVersion: c.Pod.Version, behavior: behavior, exited: make(chan struct{})}
	i.ContainerStatus = pleg.ContainerStatus{
		ID: m.newID(p.id, c.Name), Name: c.Name, SandboxID: c.Sandbox.ID, Attempt: c.Attempt, Version: c.Version,
		State: pleg.StateCreated, CreatedAt: m.cfg.Clock.Now(),
	}
	p.instances, m.instances[i.ID] = append(p.instances, i), i
	m.stateChanged(i)
	return i, nil
}

func (m *machine[C]) start(i *instance) error {
	if m.instances[i.ID] != i {
		return fmt.Errorf("%s has been removed", i.ID)
	}
	if err := m.checkSandbox(i.SandboxID); err != nil {
		return err
	}
	i.State, i.StartedAt = pleg.StateRunning, m.cfg.Clock.Now()
	m.stateChanged(i)
	if i.behavior.RunFor > 0 {
		m.exitAfter(i, i.behavior.RunFor, i.behavior.ExitCode)
	}
	return nil
}

func (m *machine[C]) stop(i *instance, grace time.Duration) {
	if i == nil || !i.running() {
		return
	}
	first := !i.signalled
	i.signalled = true
	if first && !i.behavior.IgnoreSIGTERM && i.behavior.StopAfter < grace {
		m.exitAfter(i, i.behavior.StopAfter, terminatedCode)
	}
	m.exitAfter(i, grace, killedCode)
}

func (m *machine[C]) exitAfter(i *instance, d time.Duration, code int) {
	if d <= 0 || !i.running() {
		m.exit(i, code)
		return
	}
	i.timers = append(i.timers, alarm.At(m.cfg.Clock, m.cfg.Clock.Now().Add(d), func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.exit(i, code)
	}))
}

func (m *machine[C]) exit(i *instance, code int) {
	if i == nil || !i.running() {
		return
	}
	i.State, i.ExitCode, i.FinishedAt = pleg.StateExited, code, m.cfg.Clock.Now()
	for _, timer := range i.timers {
		timer.Stop()
	}
	i.timers = nil
	close(i.exited)
	m.stateChanged(i)
}

// remove kills the instance if it runs.
func (m *machine[C]) remove(i *instance) {
	if i == nil {
		return
	}
	m.exit(i, killedCode)
	delete(m.instances, i.ID)
	i.pod.instances = slices.DeleteFunc(i.pod.instances, func(other *instance) bool { return other == i })
	m.changed(i.pod)
}

func (m *machine[C]) startSandbox(spec podrun.Pod[C], attempt int) (string, error) {
	p := m.podOf(spec)
	for _, other := range p.sandboxes {
		if other.Attempt == attempt {
			return "", fmt.Errorf("attempt %d of the sandbox is taken by %s", attempt, other.ID)
		}
	}
	s := &sandbox{pod: p}
	s.SandboxStatus = pleg.SandboxStatus{ID: m.newID(p.id, "sandbox"), Attempt: attempt, State: pleg.StateRunning, CreatedAt: m.cfg.Clock.Now()}
	s.ip = fmt.Sprintf("2001:db8::%x:%x", m.serial>>16, m.serial&0xffff) // reserved for documentation, so it is nobody's
	p.sandboxes, m.sandboxes[s.ID] = append(p.sandboxes, s), s
	m.changed(p)
	return s.ID, nil
}

func (s *sandbox) instances() []*instance {
	return slices.DeleteFunc(slices.Clone(s.pod.instances), func(i *instance) bool { return i.SandboxID != s.ID })
}

func (m *machine[C]) stopSandbox(s *sandbox) {
	if s == nil {
		return
	}
	for _, i := range s.instances() {
		m.exit(i, killedCode)
	}
	s.State, s.ip = pleg.StateExited, ""
	m.changed(s.pod)
}

func (m *machine[C]) removeSandbox(s *sandbox) {
	if s == nil {
		return
	}
	for _, i := range s.instances() {
		m.remove(i)
	}
	delete(m.sandboxes, s.ID)
	s.pod.sandboxes = slices.DeleteFunc(s.pod.sandboxes, func(other *sandbox) bool { return other == s })
	m.changed(s.pod)
}

func (m *machine[C]) forgetPod(p *pod) {
	if p == nil {
		return
	}
	for len(p.instances) > 0 {
		m.remove(p.instances[0])
	}
	for len(p.sandboxes) > 0 {
		m.removeSandbox(p.sandboxes[0])
	}
}

func (m *machine[C]) killSandbox(p *pod) {
	if p == nil {
		return
	}
	for _, s := range p.sandboxes {
		s.State = pleg.StateExited
	}
	m.changed(p)
}
