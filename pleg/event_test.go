package pleg_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
)

func TestContainerTransitions(t *testing.T) {
	const absent = ""
	event := func(t pleg.EventType, code int, unknown bool) pleg.Event {
		return pleg.Event{Type: t, Pod: "web", ID: "c", Name: "app", Attempt: 2, ExitCode: code, ExitUnknown: unknown}
	}
	started, removed := event(pleg.ContainerStarted, 0, false), event(pleg.ContainerRemoved, 0, false)
	died, vanished := event(pleg.ContainerDied, 3, false), event(pleg.ContainerDied, 0, true)
	changed := pleg.Event{Type: pleg.PodChanged, Pod: "web"}
	for _, tc := range []struct {
		from, to pleg.State
		want     []pleg.Event
	}{
		{absent, pleg.StateCreated, []pleg.Event{changed}},
		{absent, pleg.StateRunning, []pleg.Event{started}},
		{absent, pleg.StateExited, []pleg.Event{died}},
		{pleg.StateCreated, pleg.StateRunning, []pleg.Event{started}},
		{pleg.StateCreated, absent, []pleg.Event{vanished, removed}},
		{pleg.StateRunning, pleg.StateRunning, nil},
		{pleg.StateRunning, pleg.StateUnknown, []pleg.Event{changed}},
		{pleg.StateRunning, pleg.StateExited, []pleg.Event{died}},
		{pleg.StateRunning, absent, []pleg.Event{vanished, removed}},
		{pleg.StateExited, absent, []pleg.Event{removed}},
		{pleg.StateUnknown, "paused", nil},
	} {
		t.Run(string(tc.from+" to "+tc.to), func(t *testing.T) {
			rt := newRuntime()
			g := newGenerator(t, rt, pleg.Config{})
			become := func(state pleg.State) {
				status := pleg.PodStatus{ID: "web"}
				if state != absent {
					status.Containers = []pleg.ContainerStatus{{ID: "c", Name: "app", Attempt: 2, State: state, ExitCode: 3}}
				}
				rt.Set(status)
				require.NoError(t, g.Relist(t.Context()))
			}
			become(tc.from)
			first, second := g.Subscribe(), g.Subscribe()
			become(tc.to)
			assert.Equal(t, tc.want, unread(first))
			assert.Equal(t, tc.want, unread(second))

			inspects := rt.Calls().Inspect
			become(tc.to)
			assert.Equal(t, inspects, rt.Calls().Inspect, "an unchanged pod was inspected")
		})
	}
}

func TestExitWithAnUnknownCode(t *testing.T) {
	rt := newRuntime()
	g := newGenerator(t, rt, pleg.Config{})
	sub := g.Subscribe()
	rt.Set(pleg.PodStatus{ID: "web", Containers: []pleg.ContainerStatus{
		{ID: "c", State: pleg.StateExited, ExitCode: 3, ExitCodeUnknown: true},
	}})
	require.NoError(t, g.Relist(t.Context()))
	rt.Set(pleg.PodStatus{ID: "web"})
	require.NoError(t, g.Relist(t.Context()))
	assert.Equal(t, []pleg.Event{
		{Type: pleg.ContainerDied, Pod: "web", ID: "c", ExitUnknown: true},
		{Type: pleg.ContainerRemoved, Pod: "web", ID: "c"},
	}, unread(sub))
}

func TestSandboxEventsEncloseTheirContainers(t *testing.T) {
	rt := newRuntime()
	g := newGenerator(t, rt, pleg.Config{})
	sub := g.Subscribe()
	sandbox := rt.StartSandbox("web")
	rt.StartContainer("web", "app")
	require.NoError(t, g.Relist(t.Context()))
	rt.StopSandbox(sandbox)
	require.NoError(t, g.Relist(t.Context()))
	rt.RemoveSandbox(sandbox)
	require.NoError(t, g.Relist(t.Context()))
	assert.Equal(t, []pleg.EventType{
		pleg.SandboxStarted, pleg.ContainerStarted, pleg.ContainerDied, pleg.SandboxDied,
		pleg.ContainerRemoved, pleg.SandboxRemoved,
	}, unreadTypes(sub))
}

// reversed lists each pod's containers in another order than it inspects them.
type reversed struct{ pleg.Runtime }

func (r reversed) List(ctx context.Context) ([]pleg.Pod, error) {
	pods, err := r.Runtime.List(ctx)
	for _, pod := range pods {
		slices.Reverse(pod.Containers)
	}
	return pods, err
}

func TestOnlyARealChangeWakesASubscriber(t *testing.T) {
	rt, now := newRuntime(), time.Now()
	g := newGenerator(t, reversed{rt}, pleg.Config{})
	status := pleg.PodStatus{ID: "web", Version: "1", Containers: []pleg.ContainerStatus{
		{ID: "a", State: pleg.StateRunning, StartedAt: now}, {ID: "b", State: pleg.StateExited},
	}}
	relist := func() int {
		rt.Set(status)
		require.NoError(t, g.Relist(t.Context()))
		return rt.InspectCalls("web")
	}
	relist()
	sub := g.Subscribe()
	assert.Equal(t, 1, relist())

	status.Native = []string{"not comparable"}
	status.Containers[0].StartedAt = now.In(time.FixedZone("elsewhere", 3600))
	slices.Reverse(status.Containers)
	g.Refresh("web")
	assert.Equal(t, 2, relist())
	assert.Empty(t, unread(sub))

	status.Version = "2"
	assert.Equal(t, 3, relist())
	assert.Equal(t, []pleg.EventType{pleg.PodChanged}, unreadTypes(sub))
}

func TestLatestInstanceIsTheHighestAttempt(t *testing.T) {
	now := time.Now()
	status := pleg.PodStatus{Containers: []pleg.ContainerStatus{
		{ID: "old", Name: "app", Attempt: 0, CreatedAt: now},
		{ID: "new", Name: "app", Attempt: 1, CreatedAt: now.Add(-time.Hour)},
		{ID: "other", Name: "sidecar", Attempt: 5},
	}}
	latest, ok := status.LatestContainer("app")
	assert.True(t, ok)
	assert.Equal(t, "new", latest.ID)
}

func TestLastIPSurvivesUntilThereIsANewSandbox(t *testing.T) {
	rt := newRuntime()
	faulty := withFaults(t, rt, plegtest.FaultConfig{Faults: plegtest.Faults{ErrorRate: 1}, Match: only(plegtest.OpInspect)})
	g := newGenerator(t, faulty, pleg.Config{})
	ipsAfterRelist := func(want error) []string {
		require.ErrorIs(t, g.Relist(t.Context()), want)
		status, err := g.Get("web")
		require.NoError(t, err)
		return status.IPs
	}
	ips := []string{"10.0.0.1", "fd00::1"}
	sandbox := rt.StartSandbox("web", ips...)
	container := rt.StartContainer("web", "app")
	assert.Equal(t, ips, ipsAfterRelist(nil))
	rt.StopSandbox(sandbox)
	faulty.on()
	assert.Equal(t, ips, ipsAfterRelist(plegtest.ErrInjected))
	faulty.off()
	assert.Equal(t, ips, ipsAfterRelist(nil))
	rt.RemoveContainer(container)
	assert.Equal(t, ips, ipsAfterRelist(nil))
	rt.StopSandbox(rt.StartSandbox("web", "10.0.0.2"))
	assert.Empty(t, ipsAfterRelist(nil))
}
