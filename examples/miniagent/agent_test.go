package main

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
)

func onNode(ctx context.Context, node *podruntest.Node[spec]) error {
	a := &agent{runtime: node.Runtime, store: node.Store, plane: node.ControlPlane}
	return a.run(ctx, node.Machine, 2*time.Second)
}

var config = podruntest.Config[spec]{
	NoSandboxes: true,
	// This leaves of a pod what the agent supports.
	Adapt: func(p *pod) {
		*p = pod{
			ID: pleg.PodID(p.Name + p.Version), Name: p.Name, Version: p.Version, Policy: p.Policy,
			Containers: []podrun.Container[spec]{{Name: "main", Version: "v1"}},
			Admission:  eviction.Pod{Source: p.Admission.Source},
		}
	},
}

func TestAgent(t *testing.T) { podruntest.Test(t, onNode, config) }
func FuzzAgent(f *testing.F) { podruntest.Fuzz(f, onNode, config) }

func TestDemo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		if err := demo(&out); err != nil || !strings.HasSuffix(out.String(), "backup is Succeeded, after 1 restarts\n") {
			t.Fatalf("got the error %v, and:\n%s", err, &out)
		}
	})
}

// five is a control plane that wants five pods.
type five struct{ ready *sync.Map }

func (five) Pods(context.Context) (pods []pod, _ error) {
	for _, id := range []pleg.PodID{"a", "b", "c", "d", "e"} {
		pods = append(pods, pod{ID: id, Containers: []podrun.Container[spec]{{Name: "main"}}})
	}
	return pods, nil
}

func (f five) Report(_ context.Context, r report) error {
	f.ready.Store(r.Pod.ID, r.Status.Ready())
	return nil
}

func TestTenHours(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime, plane := podruntest.NewRuntime(podruntest.RuntimeConfig[spec]{}), five{new(sync.Map)}
		a := &agent{runtime: runtime, store: new(podrun.MemoryStore), plane: plane}
		go func() { _ = a.run(t.Context(), nil, 10*time.Second) }()
		for range 10 {
			time.Sleep(30 * time.Minute)
			runtime.Exit("a", "main", 1)
			time.Sleep(30 * time.Minute)
		}
		if ready, _ := plane.ready.Load(pleg.PodID("a")); ready != true || runtime.Count(podruntest.OpStart) != 15 {
			t.Fatalf("ready: %v, after %d starts", ready, runtime.Count(podruntest.OpStart))
		}
	})
}
