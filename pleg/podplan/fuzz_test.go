package podplan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/probe"
	"github.com/podrig/podrig/pleg/restart"
)

// choices turns a fuzzer's bytes into decisions. When they run out, each is the first.
type choices []byte

func (c *choices) below(n int) int {
	if len(*c) == 0 {
		return 0
	}
	b := (*c)[0]
	*c = (*c)[1:]
	return int(b) % n
}

func (c *choices) maybe() bool { return c.below(2) == 1 }

func pick[T any](c *choices, among ...T) T { return among[c.below(len(among))] }

var names = []string{"a", "b", "c", "d"}

func anyPod(c *choices) pod {
	policies := []restart.Policy{"", restart.Always, restart.OnFailure, restart.Never}
	p := pod{Policy: pick(c, policies...), Sandboxed: c.maybe(), Volumes: pick(c, "", "v"), ActiveDeadline: pick(c, 0, 0, 0, time.Hour)}
	for i, name := range names[:1+c.below(len(names))] {
		k := container{Name: name, Version: "1", Policy: pick(c, "", pick(c, policies...))}
		if i > 0 {
			k.Role = pick(c, podplan.RoleApp, podplan.RoleInit, podplan.RoleSidecar)
		}
		for _, edit := range []func(*container){withPostStart, withPreStop, withStartup} {
			if k.Role != podplan.RoleInit && c.maybe() {
				edit(&k)
			}
		}
		p.Containers = append(p.Containers, k)
	}
	return p
}

// anyStatus is whatever a runtime could show, and more.
func anyStatus(c *choices, sandboxed bool) (s pleg.PodStatus) {
	states := []pleg.State{pleg.StateRunning, pleg.StateExited, pleg.StateCreated, pleg.StateUnknown, "odd"}
	for i := 0; sandboxed && i < c.below(4); i++ {
		s.Sandboxes = append(s.Sandboxes, pleg.SandboxStatus{ID: fmt.Sprint("s", i), Attempt: c.below(3), State: pick(c, states...)})
	}
	for i := range c.below(8) {
		k := pleg.ContainerStatus{
			ID: fmt.Sprint("c", i), Name: pick(c, names...), Attempt: c.below(4), State: pick(c, states...),
			ExitCode: c.below(2), ExitCodeUnknown: c.below(8) == 7, Version: pick(c, "1", "", "0"),
			FinishedAt: pick(c, epoch, time.Time{}, epoch.Add(-time.Hour), epoch.Add(time.Hour)),
		}
		if sandboxed {
			k.SandboxID = fmt.Sprint("s", c.below(3))
		}
		s.Containers = append(s.Containers, k)
	}
	return s
}

var actionNames = []string{"Start a", "Start b", "Stop a", "Stop b", "PreStop a", "PostStart a", "PostStart b", "Remove a", "StartSandbox", "StopSandbox", "PrepareVolumes"}

func (r *rig) disturb(c *choices) {
	s := &r.runtime
	switch c.below(12) {
	case 0:
		r.now = r.now.Add(pick(c, time.Second, time.Minute))
	case 1, 2:
		if k, _ := s.LatestContainer(pick(c, names...)); k.State == pleg.StateRunning {
			r.exitID(k.ID, c.below(2))
		}
	case 3:
		r.restartAgent()
	case 4:
		name := pick(c, names...)
		s.Containers = slices.DeleteFunc(s.Containers, func(k pleg.ContainerStatus) bool { return k.Name == name })
	case 5:
		if len(s.Sandboxes) > 0 {
			s.Sandboxes[len(s.Sandboxes)-1].State = pleg.StateExited
		}
	case 6:
		r.want.Containers[c.below(len(r.want.Containers))].Version = pick(c, "1", "2")
	case 7:
		action := pick(c, actionNames...)
		r.hang[action] = !r.hang[action]
	case 8:
		r.fail[pick(c, actionNames...)] = pick(c, nil, fmt.Errorf("no"))
	case 9:
		r.seen.Probed(pick(c, names...), probe.Result{Started: true, Failed: pick(c, "", probe.Liveness)})
	case 10:
		r.seen.End(podplan.Ending{Kind: pick(c, podplan.EndPaused, podplan.EndPaused, podplan.EndFinished, podplan.EndFailed), Grace: time.Minute}, r.now)
	case 11:
		r.seen.Resume()
	}
}

// converge lets init containers succeed, probes pass and time go by, until nothing is planned.
func (r *rig) converge() {
	clear(r.hang)
	clear(r.fail)
	r.seen.Resume()
	for range 100 {
		acted := len(r.settle()) > 0
		for _, k := range r.want.Containers {
			i := r.seen.Containers[k.Name].Current
			if i.State == pleg.StateRunning && k.Role == podplan.RoleInit {
				r.exitID(i.ID, 0)
				acted = true
			} else if i.State == pleg.StateRunning && !i.Probes.Started {
				r.seen.Probed(k.Name, probe.Result{Started: true})
				acted = true
			}
		}
		if !r.plan.At.IsZero() {
			require.True(r.t, r.plan.At.After(r.now))
			r.now = r.plan.At
		} else if !acted {
			return
		}
	}
	require.FailNow(r.t, "the pod does not converge", "%+v", r.plan)
}

func checkConverges(t *testing.T, c choices) {
	r := newRig(t, anyPod(&c))
	r.runtime = anyStatus(&c, r.want.Sandboxed)
	r.settle()
	for len(c) > 0 {
		before := r.status().Phase
		r.disturb(&c)
		r.settle()
		if before.Final() {
			require.Equal(t, before, r.status().Phase)
		}
	}
	r.converge()

	status := r.status()
	defer func() {
		if t.Failed() {
			t.Logf("want: %+v\nruntime: %+v\nplan: %+v", r.want, r.runtime, r.plan)
		}
	}()
	running := map[string]int{}
	for _, k := range r.runtime.Containers {
		require.Contains(t, []pleg.State{pleg.StateRunning, pleg.StateExited}, k.State)
		if k.State == pleg.StateRunning {
			running[k.Name]++
		}
	}
	require.LessOrEqual(t, len(r.runtime.Containers), 2*len(r.want.Containers))
	if status.Finished() {
		require.Empty(t, running)
		require.True(t, r.plan.Stopped)
	} else {
		require.Equal(t, podplan.Running, status.Phase)
		require.NotEmpty(t, running)
	}
	for _, k := range r.want.Containers {
		shown := status.Container(k.Name)
		require.Equal(t, shown.State == podplan.StateRunning, running[k.Name] == 1, k.Name)
		if !status.Finished() {
			require.NotEqual(t, podplan.StateWaiting, shown.State, k.Name)
			require.True(t, k.Role != podplan.RoleSidecar || running[k.Name] == 1, k.Name)
		}
		delete(running, k.Name)
	}
	require.Empty(t, running, "these are not in the pod")

	r.expect(r.after(24 * time.Hour))
	require.Equal(t, status, r.status())
	require.Empty(t, r.pending)
}

func FuzzConverges(f *testing.F) {
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, script []byte) { checkConverges(t, script) })
}

func TestConvergesFromAnyStatus(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		script := make([]byte, 40+random.IntN(120))
		for i := range script {
			script[i] = byte(random.Uint32())
		}
		if !t.Run(fmt.Sprint(seed), func(t *testing.T) { checkConverges(t, script) }) {
			return
		}
	}
}
