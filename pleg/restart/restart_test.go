package restart_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/restart"
)

func noon() time.Time { return time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC) }

func podOf(c pleg.ContainerStatus) pleg.PodStatus {
	c.Name = "main"
	return pleg.PodStatus{Containers: []pleg.ContainerStatus{c}}
}

func TestPolicies(t *testing.T) {
	const start, none, never = restart.ActionStart, restart.ActionNone, restart.ActionNever
	for name, c := range map[string]struct {
		status pleg.PodStatus
		want   []restart.Action // for Always, OnFailure and Never
	}{
		"never ran":    {pleg.PodStatus{}, []restart.Action{start, start, start}},
		"running":      {podOf(pleg.ContainerStatus{State: pleg.StateRunning}), []restart.Action{none, none, none}},
		"unknown":      {podOf(pleg.ContainerStatus{State: pleg.StateUnknown}), []restart.Action{none, none, none}},
		"succeeded":    {podOf(pleg.ContainerStatus{State: pleg.StateExited}), []restart.Action{start, never, never}},
		"failed":       {podOf(pleg.ContainerStatus{State: pleg.StateExited, ExitCode: 1}), []restart.Action{start, start, never}},
		"unknown code": {podOf(pleg.ContainerStatus{State: pleg.StateExited, ExitCodeUnknown: true}), []restart.Action{start, start, never}},
	} {
		for i, policy := range []restart.Policy{restart.Always, restart.OnFailure, restart.Never} {
			require.Equal(t, c.want[i], restart.Backoff{}.Decide(policy, c.status, "main", noon()).Action, "%s, %s", name, policy)
		}
	}
}

func TestAnInstanceThatWasCreatedAndNeverStartedIsReplaced(t *testing.T) {
	status := podOf(pleg.ContainerStatus{ID: "created", State: pleg.StateCreated})
	want := restart.Decision{Action: restart.ActionStart, Attempt: 1, Unstarted: "created"}
	require.Equal(t, want, restart.Backoff{}.Decide(restart.Never, status, "main", noon()))

	require.Empty(t, restart.Backoff{}.Obsolete(status))
	status.Containers = append(status.Containers, pleg.ContainerStatus{Name: "main", Attempt: 1, State: pleg.StateRunning})
	require.Equal(t, status.Containers[:1], restart.Backoff{}.Obsolete(status))
}

// waits runs a container for each of the durations in turn, and returns the wait after each.
func waits(t *testing.T, b restart.Backoff, runs []time.Duration, removeObsolete bool) []time.Duration {
	t.Helper()
	var status pleg.PodStatus
	var result []time.Duration
	now := noon()
	for attempt, run := range runs {
		status.Containers = append(status.Containers, pleg.ContainerStatus{
			Name: "main", Attempt: attempt, State: pleg.StateExited, StartedAt: now, FinishedAt: now.Add(run),
		})
		now = now.Add(run)
		if removeObsolete {
			obsolete := b.Obsolete(status)
			status.Containers = slices.DeleteFunc(status.Containers, func(c pleg.ContainerStatus) bool { return slices.Contains(obsolete, c) })
			require.LessOrEqual(t, len(status.Containers), 3)
		}
		var wait time.Duration
		if d := b.Decide(restart.Always, status, "main", now); d.Action == restart.ActionWait {
			wait = d.At.Sub(now)
		}
		now = now.Add(wait)
		require.Equal(t, restart.Decision{Action: restart.ActionStart, Attempt: attempt + 1}, b.Decide(restart.Always, status, "main", now))
		result = append(result, wait)
	}
	return result
}

func TestCrashLoop(t *testing.T) {
	const s = time.Second
	runs := []time.Duration{s, s, s, s, s, s, s, 600 * s, 601 * s, s, s, s, s}
	want := []time.Duration{0, 10 * s, 20 * s, 40 * s, 80 * s, 160 * s, 300 * s, 300 * s, 0, 10 * s, 20 * s, 40 * s, 80 * s}
	require.Equal(t, want, waits(t, restart.Backoff{}, runs, true))
}

func FuzzRemovingObsoleteInstancesChangesNoAnswer(f *testing.F) {
	f.Add([]byte{0, 11, 0, 0, 0, 0, 0, 0, 0, 0, 12, 12, 0, 0, 0}, uint8(10), uint8(5))
	f.Add([]byte{11, 0, 0, 0, 11, 0, 0, 0}, uint8(200), uint8(1))
	f.Fuzz(func(t *testing.T, minutes []byte, initial, limit uint8) {
		b := restart.Backoff{Initial: time.Duration(initial) * time.Second, Max: time.Duration(limit) * time.Minute}
		var runs []time.Duration
		for _, m := range minutes[:min(len(minutes), 100)] {
			runs = append(runs, time.Duration(m%13)*time.Minute)
		}
		require.Equal(t, waits(t, b, runs, false), waits(t, b, runs, true))
	})
}

func TestAFailedStartIsNoLongRun(t *testing.T) {
	status := podOf(pleg.ContainerStatus{Attempt: 1, State: pleg.StateExited, FinishedAt: noon()})
	require.Equal(t, noon().Add(10*time.Second), restart.Backoff{}.Decide(restart.Always, status, "main", noon()).At)
}

func TestAnExitWithNoTimeCountsFromTheStart(t *testing.T) {
	status := podOf(pleg.ContainerStatus{Attempt: 1, State: pleg.StateExited, StartedAt: noon()})
	require.Equal(t, noon().Add(10*time.Second), restart.Backoff{}.Decide(restart.Always, status, "main", noon()).At)
}

func TestAClockThatWasSetBackDelaysNoRestartForLong(t *testing.T) {
	status := podOf(pleg.ContainerStatus{Attempt: 1, State: pleg.StateExited, FinishedAt: noon()})
	require.Equal(t, restart.ActionWait, restart.Backoff{}.Decide(restart.Always, status, "main", noon().Add(-time.Second)).Action)
	require.Equal(t, restart.ActionStart, restart.Backoff{}.Decide(restart.Always, status, "main", noon().Add(-time.Hour)).Action)
}

func TestAFailedProbeMakesACleanExitAFailure(t *testing.T) {
	clean := pleg.ContainerStatus{State: pleg.StateExited}
	require.True(t, restart.OnFailure.AfterFailedProbe().Restarts(clean))
	require.False(t, restart.Never.AfterFailedProbe().Restarts(clean))
}
