package pleg_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/logtest"
	"github.com/podrig/podrig/pleg"
)

// editedInspect is a runtime whose inspects end as edit says.
type editedInspect struct {
	pleg.Runtime
	edit func(pleg.PodStatus) error
}

func (r *editedInspect) Inspect(ctx context.Context, id pleg.PodID) (pleg.PodStatus, error) {
	status, err := r.Runtime.Inspect(ctx, id)
	if err == nil && r.edit != nil {
		return pleg.PodStatus{}, r.edit(status)
	}
	return status, err
}

// firstIsBroken leaves of the first container only what a list shows.
func firstIsBroken(status pleg.PodStatus) error {
	c := status.Containers[0]
	status.Containers[0] = pleg.ContainerStatus{ID: c.ID, Name: c.Name, State: c.State, StatusError: "no shim"}
	return fmt.Errorf("wrapped: %w", &pleg.PartialError{Status: status, Err: errors.New("no shim")})
}

func TestAContainerThatCannotBeRead(t *testing.T) {
	rt := newRuntime()
	edited := &editedInspect{Runtime: rt}
	g := newGenerator(t, edited, pleg.Config{})
	sub := g.Subscribe()
	running := func(id string) pleg.ContainerStatus {
		return pleg.ContainerStatus{ID: id, Name: id, State: pleg.StateRunning, Image: "image"}
	}
	exited := func(id string) pleg.ContainerStatus {
		return pleg.ContainerStatus{ID: id, Name: id, State: pleg.StateExited, ExitCode: 3}
	}
	relist := func(a, b pleg.ContainerStatus) pleg.ContainerStatus {
		rt.Set(pleg.PodStatus{ID: "web", Containers: []pleg.ContainerStatus{a, b}})
		require.NoError(t, g.Relist(t.Context()))
		status, err := g.Get("web")
		require.NoError(t, err)
		return status.Containers[0]
	}
	broken := func(c pleg.ContainerStatus) pleg.ContainerStatus {
		c.StatusError = "no shim"
		return c
	}
	died := func(id string) []pleg.Event {
		return []pleg.Event{{Type: pleg.ContainerDied, Pod: "web", ID: id, Name: id, ExitCode: 3}}
	}
	relist(running("a"), running("b"))
	unread(sub)

	edited.edit = firstIsBroken
	assert.Equal(t, broken(running("a")), relist(running("a"), exited("b")), "it keeps what was last read")
	assert.Equal(t, died("b"), unread(sub))
	edited.edit = nil
	assert.Equal(t, running("a"), relist(running("a"), exited("b")), "it is read again though the list is the same")
	assert.Equal(t, []pleg.EventType{pleg.PodChanged}, unreadTypes(sub))

	edited.edit = firstIsBroken
	assert.Equal(t, pleg.StateUnknown, relist(exited("a"), exited("b")).State, "an exit waits for its code")
	assert.Equal(t, []pleg.EventType{pleg.PodChanged}, unreadTypes(sub))
	edited.edit = nil
	relist(exited("a"), exited("b"))
	assert.Equal(t, died("a"), unread(sub))

	inspects := rt.InspectCalls("web")
	relist(exited("a"), exited("b"))
	assert.Equal(t, inspects, rt.InspectCalls("web"))

	edited.edit = firstIsBroken
	g.Refresh("web")
	assert.Equal(t, broken(exited("a")), relist(exited("a"), exited("b")), "a known exit stays known")
}

func TestAMalformedErrorFailsOnlyItsInspect(t *testing.T) {
	for name, malformed := range map[string]error{
		"no status": &pleg.PartialError{Err: errors.New("no shim")},
	} {
		t.Run(name, func(t *testing.T) {
			rt := newRuntime()
			rt.Set(pleg.PodStatus{ID: "web", Version: "1"})
			edited := &editedInspect{Runtime: rt}
			g := newGenerator(t, edited, pleg.Config{})
			require.NoError(t, g.Relist(t.Context()))
			edited.edit = func(pleg.PodStatus) error { return malformed }
			g.Refresh("web")
			require.Error(t, g.Relist(t.Context()))
			status, err := g.Get("web")
			require.NoError(t, err)
			assert.Equal(t, "1", status.Version)
		})
	}
}

func TestAHookThatDoesNotReturnCostsNoOtherCall(t *testing.T) {
	for name, exit := range map[string]func(){"panic": func() { panic("oops") }} {
		t.Run(name, func(t *testing.T) {
			rt := newRuntime()
			rt.Set(pleg.PodStatus{ID: "web", Containers: []pleg.ContainerStatus{
				{ID: "a", State: pleg.StateRunning}, {ID: "b", State: pleg.StateRunning},
			}})
			events, overflows := 0, 0
			g := newGenerator(t, rt, pleg.Config{Buffer: 1, Hooks: pleg.Hooks{
				OnEvent:    func(pleg.Event) { events++; exit() },
				OnOverflow: func(pleg.EventType) { overflows++; exit() },
			}})
			sub := g.Subscribe()
			require.NoError(t, g.Relist(t.Context()))
			assert.Equal(t, 2, events)
			assert.Equal(t, 1, overflows)
			assert.Equal(t, []pleg.EventType{pleg.PodChanged}, unreadTypes(sub))
		})
	}
}

func TestTheLogNamesThePodAndCutsALongError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logger, log := logtest.New()
		rt := newRuntime()
		rt.Set(pleg.PodStatus{ID: "web", Version: "1"})
		deaf := &editedInspect{Runtime: rt, edit: func(pleg.PodStatus) error {
			time.Sleep(time.Minute)
			return errors.New(strings.Repeat("x", 1<<20))
		}}
		g := newGenerator(t, deaf, pleg.Config{Logger: logger})
		time.AfterFunc(40*time.Second, func() { assert.Equal(t, 40*time.Second, g.OldestCall()) })
		require.Error(t, g.Relist(t.Context()))
		assert.Equal(t, []string{
			`level=WARN msg="a call is overdue" call=Inspect pod=web for=35s`,
			`level=INFO msg="an overdue call has returned" call=Inspect pod=web for=1m0s`,
			`level=WARN msg="an inspect failed" pod=web err=` + strings.Repeat("x", 4<<10) + "...",
		}, log.Lines(""))
	})
}
