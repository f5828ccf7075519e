package main

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/opexec/attach/attachtest"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
)

// The latency spreads calls out in time. Those of one instant run in any order.
func faults(seed uint64) plegtest.FaultConfig {
	return plegtest.FaultConfig{Seed: seed, Faults: plegtest.Faults{MaxLatency: time.Second, ErrorRate: 0.2, LostHintRate: 0.5, LateHintRate: 0.2}}
}

// staleReader is a bug: it settles for a status of any age.
type staleReader struct{ pleg.Reader }

func (r staleReader) GetNewerThan(_ context.Context, id pleg.PodID, _ time.Time) (pleg.PodStatus, error) {
	return r.Get(id)
}

// crashLoop returns the agent's mistakes, with their times, or "" if it made none.
func crashLoop(t *testing.T, seed uint64, withBug bool) (mistakes string) {
	synctest.Test(t, func(t *testing.T) {
		w := build(t, clock.New(), faults(seed))
		if withBug {
			w.agent.statuses = staleReader{w.agent.statuses}
		}
		w.api.Set("web", spec{Name: "web"})
		w.start(t)
		for range 5 {
			time.Sleep(61 * time.Second)
			w.machine.crash("web")
		}
		if err := w.machine.Err(); err != nil {
			mistakes = err.Error()
		}
	})
	return mistakes
}

func TestFailingSeedReplays(t *testing.T) {
	failing := 0
	for seed := range uint64(30) {
		if mistakes := crashLoop(t, seed, false); mistakes != "" {
			t.Errorf("seed %d, without the bug: %s", seed, mistakes)
		}
		first := crashLoop(t, seed, true)
		if first == "" {
			continue
		}
		failing++
		t.Logf("seed %d finds the bug: %s", seed, first)
		for range 3 {
			if again := crashLoop(t, seed, true); again != first {
				t.Errorf("seed %d replays as: %s", seed, again)
			}
		}
	}
	if failing == 0 {
		t.Error("no seed finds the bug")
	}
}

// FuzzAgent plays a script under faults, and then checks that the agent converges.
// Each byte is a step: its low two bits pick a pod, and the rest what happens.
func FuzzAgent(f *testing.F) {
	const create, remove, crash, leak, change, freeze, wait = 0 << 2, 1 << 2, 2 << 2, 3 << 2, 4 << 2, 5 << 2, 6 << 2
	for _, mocked := range []bool{false, true} {
		f.Add(uint64(1), mocked, []byte{create, create | 1, wait, wait, crash, remove | 1, wait, create | 1})
		f.Add(uint64(2), mocked, []byte{create, create | 2, wait, wait, leak, wait, create | 3, wait})
		f.Add(uint64(3), mocked, []byte{create, create | 1, wait, wait, change, freeze | 1, wait, change, crash})
	}
	f.Fuzz(func(t *testing.T, seed uint64, mocked bool, script []byte) {
		synctest.Test(t, func(t *testing.T) {
			clk, sleep := clock.New(), time.Sleep
			if mocked {
				mock := clock.NewMock()
				clk, sleep = mock, mock.Add
			}
			pass := func(d time.Duration) { synctest.Wait(); sleep(d); synctest.Wait() }
			w := build(t, clk, faults(seed))
			must(t, w.machine.Driver.SetFaults(attachtest.Faults{RefusalRate: 0.1, LostReplyRate: 0.1, HangRate: 0.05}))
			w.start(t)

			ids := []pleg.PodID{"static", "a", "b", "c"}
			wanted, leaked := map[pleg.PodID]bool{}, false
			versions := map[pleg.PodID]int{}
			for _, step := range script[:min(len(script), 64)] {
				switch id := ids[step&3]; (step &^ 3) % (wait + 4) {
				case change:
					versions[id]++
					fallthrough
				case create:
					s := spec{Name: string(id), Image: fmt.Sprint(versions[id]), Probed: true}
					if id == "static" {
						s.Source = eviction.SourceStatic
					}
					w.api.Set(id, s)
					wanted[id] = true
				case remove:
					w.api.Delete(id)
					wanted[id] = false
				case crash:
					w.machine.crash(id)
				case freeze:
					w.machine.freeze(id)
				case leak:
					w.machine.leak(id)
					leaked = true
				case wait:
					pass(7 * time.Second)
				}
			}

			must(t, w.machine.FaultyRuntime.SetFaults(plegtest.Faults{}))
			must(t, w.machine.Driver.SetFaults(attachtest.Faults{}))
			pass(10 * time.Minute)
			for _, id := range ids {
				c := w.machine.container(id)
				running := c.State == pleg.StateRunning
				if running && (c.Image != fmt.Sprint(versions[id]) || w.machine.Ping(t.Context(), c.ID) != nil) {
					t.Errorf("%s is outdated or frozen: %+v", id, c)
				}
				mayBeEvicted := leaked && id != "static"
				if running != wanted[id] && (running || !mayBeEvicted) {
					t.Errorf("%s: running is %v, want %v", id, running, wanted[id])
				}
				w.api.Delete(id)
			}
			pass(time.Minute)
			must(t, w.leftovers())
			must(t, w.machine.Err())
		})
	})
}

// leftovers reports what is still held, once every pod has been deleted.
func (w world) leftovers() error {
	pods, volumes, workers := w.machine.truth.Pods(), w.agent.volumes.Holders(""), w.agent.workers.Snapshot().Keys
	if len(pods)+len(volumes)+len(workers) > 0 {
		return fmt.Errorf("left over: pods %v, volumes %v, workers %+v", pods, volumes, workers)
	}
	return nil
}
