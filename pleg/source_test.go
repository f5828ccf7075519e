package pleg_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/pleg"
)

// editedList is a runtime whose one pod is listed as edit leaves it.
type editedList struct {
	pleg.Runtime
	edit func(*pleg.Pod)
}

func (r *editedList) List(ctx context.Context) ([]pleg.Pod, error) {
	pods, err := r.Runtime.List(ctx)
	if err == nil && r.edit != nil {
		r.edit(&pods[0])
	}
	return pods, err
}

func TestWhatCountsAsAChangeInTheList(t *testing.T) {
	for name, tc := range map[string]struct {
		edit    func(*pleg.Pod)
		changed int
	}{
		"nothing":               {func(*pleg.Pod) {}, 0},
		"the order":             {func(p *pleg.Pod) { slices.Reverse(p.Containers) }, 0},
		"another unknown state": {func(p *pleg.Pod) { p.Containers[1].State = "paused" }, 0},
		"the version":           {func(p *pleg.Pod) { p.Version = "2" }, 1},
		"the pod's ID":          {func(p *pleg.Pod) { p.ID = "other" }, 2},
		"an instance's ID":      {func(p *pleg.Pod) { p.Sandboxes[0].ID = "other" }, 1},
		"one instance fewer":    {func(p *pleg.Pod) { p.Containers = p.Containers[:1] }, 1},
		"nothing left":          {func(p *pleg.Pod) { *p = pleg.Pod{ID: p.ID} }, 1},
		"swapped kinds":         {func(p *pleg.Pod) { p.Sandboxes, p.Containers = p.Containers, p.Sandboxes }, 1},
		"swapped states": {func(p *pleg.Pod) {
			p.Containers[0].State, p.Containers[1].State = p.Containers[1].State, p.Containers[0].State
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			rt := newRuntime()
			rt.Set(pleg.PodStatus{
				ID: "web", Version: "1",
				Sandboxes:  []pleg.SandboxStatus{{ID: "s", State: pleg.StateRunning}},
				Containers: []pleg.ContainerStatus{{ID: "a", State: pleg.StateRunning}, {ID: "b"}},
			})
			list, changed := &editedList{Runtime: rt}, 0
			g := newGenerator(t, list, pleg.Config{Hooks: pleg.Hooks{
				OnRelist: func(_ time.Duration, n int, _ error) { changed = n },
			}})
			require.NoError(t, g.Relist(t.Context()))
			list.edit = tc.edit
			require.NoError(t, g.Relist(t.Context()))
			assert.Equal(t, tc.changed, changed)
		})
	}
}
