package podplan_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/probe"
)

type (
	pod       = podplan.Pod[struct{}]
	container = podplan.Container[struct{}]
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func app(name string) container { return container{Name: name, Version: "1"} }

func initial(name string) container {
	return container{Name: name, Version: "1", Role: podplan.RoleInit}
}

func sidecar(name string) container {
	return container{Name: name, Version: "1", Role: podplan.RoleSidecar}
}

func with(c container, edit func(*container)) container {
	edit(&c)
	return c
}

func withPostStart(c *container) { c.PostStart = new(podplan.Handler) }
func withPreStop(c *container)   { c.PreStop = new(podplan.Handler) }
func withStartup(c *container)   { c.Startup = new(podplan.Probe) }

// rig carries out plans on a runtime in memory. An action is named "Kind" or "Kind container".
type rig struct {
	t       *testing.T
	want    pod
	seen    podplan.Observed
	runtime pleg.PodStatus
	now     time.Time
	plan    podplan.Plan

	hang    map[string]bool  // these actions do not return until they are cancelled
	fail    map[string]error // these return an error, and do nothing
	pending []podplan.Action
	log     []string
	ids     int
}

func newRig(t *testing.T, want pod) *rig {
	return &rig{t: t, want: want, now: epoch, hang: map[string]bool{}, fail: map[string]error{}}
}

func nameOf(a podplan.Action) string { return strings.TrimSpace(string(a.Kind) + " " + a.Container) }

// settle plans until nothing more can be done at this moment, and returns the actions since its last call.
func (r *rig) settle() []string {
	r.t.Helper()
	for range 200 {
		r.seen.Update(r.runtime, r.now)
		r.plan = podplan.Next(r.want, r.seen, r.now)
		r.seen = r.plan.Observed
		for _, a := range r.plan.Cancel {
			require.Contains(r.t, r.pending, a, "cancelled, and not in progress")
			r.pending = slices.DeleteFunc(r.pending, func(b podplan.Action) bool { return a == b })
			r.log = append(r.log, "cancel "+nameOf(a))
			r.seen.Done(a, "", fmt.Errorf("cancelled"), r.now)
		}
		for _, a := range r.plan.Begin {
			require.NotContains(r.t, r.pending, a, "begun twice")
			r.pending, r.log = append(r.pending, a), append(r.log, nameOf(a))
		}
		before := len(r.pending)
		r.pending = slices.DeleteFunc(r.pending, r.finish)
		if len(r.plan.Cancel) == 0 && len(r.pending) == before {
			log := r.log
			r.log = nil
			return log
		}
	}
	require.FailNow(r.t, "the plans do not settle", "%v", r.log)
	return nil
}

func (r *rig) finish(a podplan.Action) bool {
	if r.hang[nameOf(a)] {
		return false
	}
	id, err := "", r.fail[nameOf(a)]
	if err == nil {
		id = r.apply(a)
	}
	r.seen.Done(a, id, err, r.now)
	return true
}

func (r *rig) apply(a podplan.Action) (id string) {
	r.ids++
	id = fmt.Sprint("id", r.ids)
	s := &r.runtime
	switch a.Kind {
	case podplan.ActionStartSandbox:
		s.Sandboxes = append(s.Sandboxes, pleg.SandboxStatus{ID: id, Attempt: a.Attempt, State: pleg.StateRunning})
	case podplan.ActionStopSandbox:
		for i := range s.Sandboxes {
			if s.Sandboxes[i].ID == a.ID {
				s.Sandboxes[i].State = pleg.StateExited
			}
		}
	case podplan.ActionRemoveSandbox:
		s.Sandboxes = slices.DeleteFunc(s.Sandboxes, func(b pleg.SandboxStatus) bool { return b.ID == a.ID })
	case podplan.ActionStart:
		for _, c := range s.Containers {
			inTheWay := c.State == pleg.StateRunning || c.Attempt == a.Attempt
			require.False(r.t, c.Name == a.Container && inTheWay, "%+v is started beside %+v", a, c)
		}
		s.Containers = append(s.Containers, pleg.ContainerStatus{
			ID: id, Name: a.Container, Attempt: a.Attempt, Version: a.Version, SandboxID: r.seen.Sandbox.ID,
			State: pleg.StateRunning, StartedAt: r.now,
		})
	case podplan.ActionStop:
		r.exitID(a.ID, 143)
	case podplan.ActionRemove:
		s.Containers = slices.DeleteFunc(s.Containers, func(c pleg.ContainerStatus) bool {
			require.False(r.t, c.ID == a.ID && c.State == pleg.StateRunning, "%+v is removed while it runs", c)
			return c.ID == a.ID
		})
	}
	return id
}

func (r *rig) exitID(id string, code int) {
	for i := range r.runtime.Containers {
		if c := &r.runtime.Containers[i]; c.ID == id && c.State != pleg.StateExited {
			c.State, c.ExitCode, c.FinishedAt, c.StatusError = pleg.StateExited, code, r.now, ""
		}
	}
}

func (r *rig) exit(name string, code int) []string {
	r.t.Helper()
	c, _ := r.runtime.LatestContainer(name)
	require.Equal(r.t, pleg.StateRunning, c.State, name)
	r.exitID(c.ID, code)
	return r.settle()
}

func (r *rig) after(d time.Duration) []string {
	r.t.Helper()
	r.now = r.now.Add(d)
	return r.settle()
}

func (r *rig) release(action string) []string {
	r.t.Helper()
	delete(r.hang, action)
	return r.settle()
}

func (r *rig) probed(name string, result probe.Result) []string {
	r.t.Helper()
	r.seen.Probed(name, result)
	return r.settle()
}

func (r *rig) end(kind podplan.EndKind, grace time.Duration) []string {
	r.t.Helper()
	r.seen.End(podplan.Ending{Kind: kind, Grace: grace}, r.now)
	return r.settle()
}

// restartAgent keeps only what is stored.
func (r *rig) restartAgent() {
	data, err := json.Marshal(r.seen)
	require.NoError(r.t, err)
	r.seen, r.pending = podplan.Observed{}, nil
	require.NoError(r.t, json.Unmarshal(data, &r.seen))
}

func (r *rig) status() podplan.Status { return podplan.Describe(r.want, r.seen, r.now) }

func (r *rig) expect(got []string, want ...string) {
	r.t.Helper()
	require.Equal(r.t, strings.Join(want, ", "), strings.Join(got, ", "))
}
