package podruntest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/restart"
)

// features say what a pod that the control plane makes up is like.
type features uint16

const (
	isJob features = 1 << iota
	retriesOnFailure
	hasInit
	hasSidecar
	hasTwoApps
	hasLiveness
	hasReadiness
	hasPreStop
	hasPostStart
	ignoresSIGTERM
	isStatic
	needsDevice
	hasShortGrace
	hasTwoSidecars // if it has one
	hasDeadline    // if it is a job
	keepsID        // if it replaces another
)

func (f features) has(wanted features) bool { return f&wanted == wanted }

// The commands of those pods' probes and hooks.
const (
	commandStarted   = "started"
	commandLive      = "live"
	commandReady     = "ready"
	commandPostStart = "postStart"
	commandPreStop   = "preStop"
)

// Device is a resource of which a [Node] has one, and which some pods request.
const Device eviction.Resource = "example.com/gpu"

// podNames are few, so that pods often replace each other.
var podNames = []string{"a", "b", "c", "d"}

func newPod[C any](id pleg.PodID, name, version string, f features) podrun.Pod[C] {
	pod := podrun.Pod[C]{ID: id, Name: name, Version: version}
	add := func(when features, name string, role podplan.Role) {
		if f.has(when) {
			pod.Containers = append(pod.Containers, newContainer[C](name, role, f))
		}
	}
	add(hasSidecar, "sidecar", podplan.RoleSidecar)
	add(hasInit, "init", podplan.RoleInit)
	add(hasSidecar|hasTwoSidecars, "sidecar2", podplan.RoleSidecar)
	add(0, "main", podplan.RoleApp)
	add(hasTwoApps, "second", podplan.RoleApp)

	switch {
	case f.has(isJob | retriesOnFailure):
		pod.Policy = restart.OnFailure
	case f.has(isJob):
		pod.Policy = restart.Never
	}
	if f.has(isJob | hasDeadline) {
		pod.ActiveDeadline = 12 * time.Second
	}
	if f.has(hasShortGrace) {
		pod.Grace = 4 * time.Second
	}
	if f.has(isStatic) {
		pod.Admission.Source = eviction.SourceStatic
	}
	if f.has(needsDevice) {
		pod.Admission.Requests = eviction.Resources{Device: 1}
	}
	pod.Admission.StorageLimits.Total = storageLimit
	return pod
}

func newContainer[C any](name string, role podplan.Role, f features) podrun.Container[C] {
	c := podrun.Container[C]{Name: name, Role: role, Version: "v1"}
	if role == podplan.RoleInit {
		return c
	}
	exec := func(command string) *podrun.Handler { return &podrun.Handler{Exec: []string{command}} }
	if f.has(hasLiveness) {
		c.Liveness = &podrun.Probe{Handler: *exec(commandLive), FailureThreshold: 2}
	}
	if f.has(hasLiveness | hasReadiness) {
		c.Startup = &podrun.Probe{Handler: *exec(commandStarted), Period: 2 * time.Second}
	}
	if f.has(hasReadiness) {
		c.Readiness = &podrun.Probe{Handler: *exec(commandReady), FailureThreshold: 1}
	}
	if f.has(hasPostStart) {
		c.PostStart = exec(commandPostStart)
	}
	if f.has(hasPreStop) {
		c.PreStop = exec(commandPreStop)
	}
	return c
}

func (l *life[C]) behaviorOf(name string) Behavior {
	b := Behavior{
		StopAfter: 700 * time.Millisecond, IgnoreSIGTERM: l.stubborn,
		Commands: map[string]Command{commandPostStart: {RunFor: 200 * time.Millisecond}, commandPreStop: {RunFor: time.Second}},
	}
	switch role := l.container(name).Role; {
	case role == podplan.RoleInit:
		b.RunFor = 2 * time.Second
	case role == podplan.RoleApp && l.isJob() && name == "main":
		b.RunFor = 4 * time.Second
	case role == podplan.RoleApp && l.isJob():
		b.RunFor = 40 * time.Second
	}
	return b
}

// describe says what is special about a pod, as in "static, with init, main; preStop".
func (l *life[C]) describe() string {
	var names, traits []string
	add := func(when bool, trait string) {
		if when && !slices.Contains(traits, trait) {
			traits = append(traits, trait)
		}
	}
	add(l.isJob(), "a job with the policy "+string(l.spec.Policy))
	add(l.isStatic(), "static")
	add(l.needsDevice(), "needs the GPU")
	add(l.stubborn, "ignores SIGTERM")
	add(l.spec.Grace != 0, fmt.Sprint("grace ", l.spec.Grace))
	add(l.spec.ActiveDeadline != 0, fmt.Sprint("deadline ", l.spec.ActiveDeadline))
	for _, c := range l.spec.Containers {
		names = append(names, c.Name)
		add(c.Startup != nil, "startup probe")
		add(c.Liveness != nil, "liveness probe")
		add(c.Readiness != nil, "readiness probe")
		add(c.PostStart != nil, "postStart")
		add(c.PreStop != nil, "preStop")
	}
	return strings.Join(append([]string{strings.Join(names, ", ")}, traits...), "; ")
}

func (l *life[C]) isJob() bool {
	return l.spec.Policy == restart.Never || l.spec.Policy == restart.OnFailure
}

func (l *life[C]) isStatic() bool       { return l.spec.Admission.Source == eviction.SourceStatic }
func (l *life[C]) needsDevice() bool    { return l.spec.Admission.Requests[Device] > 0 }
func (l *life[C]) grace() time.Duration { return cmp.Or(l.spec.Grace, podplan.DefaultGrace) }

// container returns the named container, or a zero one.
func (l *life[C]) container(name string) podrun.Container[C] {
	for _, c := range l.spec.Containers {
		if c.Name == name {
			return c
		}
	}
	return podrun.Container[C]{}
}
