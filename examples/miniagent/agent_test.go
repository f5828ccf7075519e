package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
	"github.com/podrig/podrig/startupmonitor"
)

const period = 10 * time.Second

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func build(t testing.TB, clk clock.Clock, faults plegtest.FaultConfig) world {
	t.Helper()
	w, err := newWorld(clk, period, faults)
	must(t, err)
	return w
}

// start runs the agent until the test ends.
func (w world) start(t testing.TB) {
	done := make(chan error)
	go func() { done <- w.agent.run(t.Context()) }()
	t.Cleanup(func() { must(t, <-done) })
}

func TestProgram(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		must(t, run(&out))
		if !strings.HasSuffix(out.String(), "the agent drains\n") {
			t.Errorf("the story ends early:\n%s", &out)
		}
	})
}

func TestRestartWaitsOnMockClock(t *testing.T) {
	mock := clock.NewMock()
	w := build(t, mock, plegtest.FaultConfig{})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	w.api.Set("web", spec{Name: "web", Image: "web:1"})
	w.start(t)
	must(t, w.api.await(ctx, "web", "web:1 running, attempt 0"))
	w.machine.crash("web") // the first restart comes at once
	must(t, w.api.await(ctx, "web", "web:1 running, attempt 1"))

	crashed := mock.Now()
	w.machine.crash("web")
	must(t, w.api.await(ctx, "web", "web:1 exited, attempt 1"))

	// The worker may not have armed its timer yet, and would miss one big Add.
	for w.machine.container("web").Attempt == 1 {
		must(t, ctx.Err())
		mock.Add(time.Second)
	}
	if waited := w.machine.container("web").StartedAt.Sub(crashed); waited < period {
		t.Errorf("restarted after %v, want at least %v", waited, period)
	}
	must(t, w.machine.Err())
}

func TestAFixDoesNotSitOutTheBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := build(t, clock.New(), plegtest.FaultConfig{})
		w.api.Set("web", spec{Name: "web", Image: brokenImage})
		w.start(t)
		time.Sleep(time.Hour)
		if kept := w.machine.truth.Status("web").Containers; len(kept) != 2 {
			t.Errorf("%d instances are kept, want the last two", len(kept))
		}

		w.api.Set("web", spec{Name: "web", Image: "web:2"})
		ctx, cancel := context.WithTimeout(t.Context(), 2*period)
		defer cancel()
		must(t, w.api.await(ctx, "web", "web:2 running, attempt 0"))
		must(t, w.machine.Err())
	})
}

func TestShutdownWaitsForRollout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := build(t, clock.New(), plegtest.FaultConfig{})
		w.start(t)
		etcd := newStaticPod(w.agent)
		results := make(chan startupmonitor.Outcome, 1)
		go func() {
			result, _ := etcd.rollOut(t.Context(), "etcd:1")
			results <- result.Outcome
		}()
		synctest.Wait()

		must(t, w.agent.drainer.Shutdown(t.Context()))
		synctest.Wait()
		if len(results) == 0 || <-results != startupmonitor.OutcomePromoted {
			t.Fatal("the shutdown did not wait for the promotion")
		}
		if _, err := etcd.rollOut(t.Context(), "etcd:2"); err == nil {
			t.Error("a rollout began after the shutdown")
		}
	})
}

// tenHours runs five pods, each of which crashes once an hour.
func tenHours(t testing.TB) {
	w := build(t, clock.New(), plegtest.FaultConfig{})
	var ids []pleg.PodID
	for i := range 5 {
		ids = append(ids, pleg.PodID(fmt.Sprint("web-", i)))
		w.api.Set(ids[i], spec{Name: string(ids[i])})
	}
	w.start(t)
	for range 10 {
		time.Sleep(30 * time.Minute)
		for _, id := range ids {
			w.machine.crash(id)
		}
		time.Sleep(30 * time.Minute)
	}
	synctest.Wait()

	for _, id := range ids {
		if c := w.machine.container(id); c.State != pleg.StateRunning || c.Attempt != 10 {
			t.Errorf("%s is %s in attempt %d, want running in attempt 10", id, c.State, c.Attempt)
		}
	}
	// The stream's first hint may add a list to those of the periods.
	if lists := w.machine.truth.Calls().List; lists != 3601 && lists != 3602 {
		t.Errorf("%d lists, want one at the start and one each period", lists)
	}
	must(t, w.machine.Err())
}

func TestTenHours(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { tenHours(t) })
}

// synctest takes no *testing.B, so this times the test in a process of its own.
func BenchmarkTenHours(b *testing.B) {
	self, err := os.Executable()
	must(b, err)
	for b.Loop() {
		out, err := exec.CommandContext(b.Context(), self, "-test.run=^TestTenHours$", "-test.v").CombinedOutput()
		if err != nil || !strings.Contains(string(out), "--- PASS: TestTenHours") {
			b.Fatalf("%v\n%s", err, out)
		}
	}
}
