package pleg_test

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
)

// replay rebuilds every instance's state from events alone.
type replay map[string]pleg.State

func (r replay) apply(t *testing.T, e pleg.Event) {
	switch e.Type {
	case pleg.ContainerStarted, pleg.SandboxStarted:
		require.NotContains(t, r, e.ID, "started twice")
		r[e.ID] = pleg.StateRunning
	case pleg.ContainerDied, pleg.SandboxDied:
		require.NotEqual(t, pleg.StateExited, r[e.ID], "died twice")
		r[e.ID] = pleg.StateExited
	case pleg.ContainerRemoved, pleg.SandboxRemoved:
		require.Equal(t, pleg.StateExited, r[e.ID], "removed before it died")
		delete(r, e.ID)
	}
}

// FuzzGenerator changes a faulty runtime, and checks that it ends equal to two
// models: a replay of all events, and a slow reader that looks only when told to.
func FuzzGenerator(f *testing.F) {
	for seed := range uint64(30) {
		ops := make([]byte, 300)
		_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(ops)
		f.Add(seed, seed%2 == 0, ops)
	}
	f.Fuzz(func(t *testing.T, seed uint64, smallBuffer bool, ops []byte) {
		synctest.Test(t, func(t *testing.T) {
			const pods = 4
			rt := newRuntime()
			faulty := withFaults(t, rt, plegtest.FaultConfig{
				Seed: seed, Faults: plegtest.Faults{
					MaxLatency:   300 * time.Millisecond,
					ErrorRate:    0.1,
					HangRate:     0.05,
					LostHintRate: 0.3,
					LateHintRate: 0.2,
				},
			})
			faulty.on()
			cfg := pleg.Config{Parallelism: 2, MaxBackoff: time.Second, ListTimeout: 2 * time.Second, InspectTimeout: 2 * time.Second}
			if smallBuffer {
				cfg.Buffer = 3
			}
			g, sub := start(t, faulty, cfg)

			replayed, looked := replay{}, map[pleg.PodID]pleg.Pod{}
			read := func() {
				for _, e := range unread(sub) {
					if !smallBuffer {
						replayed.apply(t, e)
					}
					for i := range pods {
						if e.Pod == podID(i) || e.Type == pleg.Resync {
							status, _ := g.Get(podID(i)) // empty if not loaded
							looked[podID(i)] = status.Summary()
						}
					}
				}
			}
			for step := range min(len(ops)/2, 200) {
				op, arg := ops[2*step]%12, int(ops[2*step+1])
				pod := podID(arg % pods)
				truth := rt.Status(pod)
				container, _ := truth.LatestContainer("app")
				sandbox, _ := truth.LatestSandbox()
				switch op {
				case 0:
					rt.StartSandbox(pod)
				case 1, 2:
					rt.StartContainer(pod, "app")
				case 3:
					rt.ExitContainer(container.ID, arg)
				case 4:
					rt.RemoveContainer(container.ID)
				case 5:
					rt.StopSandbox(sandbox.ID)
				case 6:
					rt.RemovePod(pod)
				case 7:
					time.Sleep(time.Duration(arg) * 5 * time.Millisecond)
				case 8:
					read()
				case 9:
					if status, err := g.GetNewerThan(t.Context(), pod, time.Now()); err == nil {
						require.Equal(t, truth.Summary(), status.Summary(), "a stale answer")
					}
				case 10:
					rt.BreakStreams()
				case 11:
					rt.Hint(pod)
				}
				synctest.Wait()
			}
			faulty.off()
			sleep(5 * time.Second)
			read()

			states := replay{}
			for i := range pods {
				want := rt.Status(podID(i)).Summary()
				assert.Equal(t, want.Containers, looked[podID(i)].Containers)
				assert.Equal(t, want.Sandboxes, looked[podID(i)].Sandboxes)
				for _, instance := range append(want.Sandboxes, want.Containers...) {
					states[instance.ID] = instance.State
				}
			}
			if !smallBuffer {
				assert.Equal(t, states, replayed)
			}
			assert.Equal(t, len(rt.Pods()), g.Snapshot().Cache.Records)
			assert.Empty(t, g.Snapshot().Refresher.Loads)
		})
	})
}
