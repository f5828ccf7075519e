package plegtest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
)

// cloudDriver has no sandboxes, chooses its own IDs, and acts a second late.
type cloudDriver struct{ driver }

func (d cloudDriver) Start(_ context.Context, name string) (pleg.PodID, error) {
	id := pleg.PodID(fmt.Sprintf("i-%x", name))
	time.AfterFunc(time.Second, func() { d.rt.StartContainer(id, "app") })
	return id, nil
}

func (d cloudDriver) Remove(_ context.Context, id pleg.PodID) error {
	time.AfterFunc(time.Second, func() { d.rt.RemovePod(id) })
	return nil
}

func TestCheckPassesSoundRuntimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt, slow := faulty(t, plegtest.FaultConfig{Faults: plegtest.Faults{MaxLatency: time.Second, LateHintRate: 0.5}})
		noWatcher := struct{ pleg.Runtime }{rt}
		unsupported, err := plegtest.NewFaultyRuntime(noWatcher, plegtest.FaultConfig{})
		require.NoError(t, err)
		rt.StartContainer("bystander", "app")

		for _, runtime := range []pleg.Runtime{rt, slow, noWatcher, unsupported} {
			for _, d := range []plegtest.Driver{driver{rt}, cloudDriver{driver{rt}}} {
				require.NoError(t, plegtest.Check(t.Context(), runtime, d, plegtest.CheckConfig{}), "%T, %T", runtime, d)
				require.Equal(t, []pleg.PodID{"bystander"}, rt.Pods())
			}
		}
	})
}

// broken passes a sound runtime's answers through whichever funcs are set.
type broken struct {
	rt      *plegtest.Runtime
	list    func([]pleg.Pod) []pleg.Pod
	inspect func(*pleg.PodStatus) error
	watch   func(ctx context.Context, rt pleg.Watcher, hint func(pleg.PodID)) error
}

func (b broken) List(ctx context.Context) ([]pleg.Pod, error) {
	pods, err := b.rt.List(ctx)
	if b.list != nil && len(pods) > 0 {
		pods = b.list(pods)
	}
	return pods, err
}

func (b broken) Inspect(ctx context.Context, id pleg.PodID) (pleg.PodStatus, error) {
	status, err := b.rt.Inspect(ctx, id)
	if b.inspect != nil && err == nil {
		err = b.inspect(&status)
	}
	return status, err
}

func (b broken) Watch(ctx context.Context, hint func(pleg.PodID)) error {
	if b.watch != nil {
		return b.watch(ctx, b.rt, hint)
	}
	return b.rt.Watch(ctx, hint)
}

func withContainers(spoil func(*pleg.ContainerStatus)) broken {
	return broken{inspect: func(s *pleg.PodStatus) error {
		for i := range s.Containers {
			spoil(&s.Containers[i])
		}
		return nil
	}}
}

func withHints(pass func(pleg.PodID) bool) broken {
	return broken{watch: func(ctx context.Context, rt pleg.Watcher, hint func(pleg.PodID)) error {
		return rt.Watch(ctx, func(id pleg.PodID) {
			if pass(id) {
				hint(id)
			}
		})
	}}
}

func TestCheckFailsBrokenRuntimes(t *testing.T) {
	var serial atomic.Int64
	var remembered sync.Map
	sharedIPs := []string{"10.0.0.1"}
	exited := func(p pleg.Pod) bool { return p.Containers[0].State == pleg.StateExited }

	for want, b := range map[string]broken{
		"is listed twice":        {list: func(p []pleg.Pod) []pleg.Pod { return append(p, p[0]) }},
		"a listed pod has no ID": {list: func(p []pleg.Pod) []pleg.Pod { return append(p, pleg.Pod{}) }},
		`stopping a container: pod "plegtest-first": List does not show it`: {
			list: func(p []pleg.Pod) []pleg.Pod { return slices.DeleteFunc(p, exited) },
		},
		"List shows it, though it is not there": {list: func(p []pleg.Pod) []pleg.Pod {
			if p[0].ID != "plegtest-first" {
				p = append(p, pleg.Pod{ID: "plegtest-first"})
			}
			return p
		}},
		`disagree: {version "1"`:              {list: func(p []pleg.Pod) []pleg.Pod { p[0].Version = "1"; return p }},
		`disagree: {version "", sandboxes []`: {list: func(p []pleg.Pod) []pleg.Pod { p[0].Sandboxes = nil; return p }},
		"no such pod": {inspect: func(s *pleg.PodStatus) error {
			if s.Empty() {
				return errors.New("no such pod")
			}
			return nil
		}},
		"want an empty status": {inspect: func(s *pleg.PodStatus) error {
			if !s.Empty() {
				remembered.Store(s.ID, true)
			} else if _, ok := remembered.Load(s.ID); ok {
				s.Version = "deleted"
			}
			return nil
		}},
		`its status has the ID ""`:          {inspect: func(s *pleg.PodStatus) error { s.ID = ""; return nil }},
		"keeps slices that it has returned": {inspect: func(s *pleg.PodStatus) error { s.IPs = sharedIPs; return nil }},

		"the exit code is 0, want 3":    withContainers(func(c *pleg.ContainerStatus) { c.ExitCode = 0 }),
		`is "running", want "exited"`:   withContainers(func(c *pleg.ContainerStatus) { c.State = pleg.StateRunning }),
		"has no name":                   withContainers(func(c *pleg.ContainerStatus) { c.Name = "" }),
		"is empty or taken":             withContainers(func(c *pleg.ContainerStatus) { c.ID = c.SandboxID }),
		"which Inspect does not show":   withContainers(func(c *pleg.ContainerStatus) { c.SandboxID = "other" }),
		"its container's ID changed":    withContainers(func(c *pleg.ContainerStatus) { c.ID = fmt.Sprint(serial.Add(1)) }),
		`subscribing: no hint for ""`:   withHints(func(id pleg.PodID) bool { return id != "" }),
		`no hint for "plegtest-second"`: withHints(func(id pleg.PodID) bool { return id != "plegtest-second" }),

		"the stream ended": {watch: func(context.Context, pleg.Watcher, func(pleg.PodID)) error { return nil }},
		"the stream outlives its context": {watch: func(ctx context.Context, rt pleg.Watcher, hint func(pleg.PodID)) error {
			defer time.Sleep(time.Minute)
			return rt.Watch(ctx, hint)
		}},
	} {
		t.Run(want, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b.rt = plegtest.NewRuntime(plegtest.Config{})
				err := plegtest.Check(t.Context(), b, driver{b.rt}, plegtest.CheckConfig{StepTimeout: time.Second})
				require.ErrorContains(t, err, want)
				require.Empty(t, b.rt.Pods(), "Check must clean up")
				time.Sleep(time.Minute)
			})
		})
	}
}

func TestCheckGivesUpOnAHungRuntime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt, hung := faulty(t, plegtest.FaultConfig{Faults: plegtest.Faults{HangRate: 1}})
		require.ErrorIs(t, plegtest.Check(t.Context(), hung, driver{rt}, plegtest.CheckConfig{}), context.DeadlineExceeded)
	})
}
