package lifecycle_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

// journal is a handler whose keys take their whole grace period to stop. A key
// with a negative value finishes by itself.
type journal struct {
	start time.Time
	mu    sync.Mutex
	lines []string
}

func startJournal(t *testing.T, cfg config) (*workers, *journal) {
	j := &journal{start: time.Now()}
	cfg.ResyncPeriod = 10_000 * time.Hour
	w, _ := start(t, cfg, j.handle)
	return w, j
}

func (j *journal) handle(ctx context.Context, p lifecycle.Phase, c call) (result, error) {
	switch p {
	case lifecycle.PhaseSyncing:
		j.add("%d: sync %d", c.Key, c.Value)
	case lifecycle.PhaseTerminating:
		j.add("%d: stop from %v to %v, %v", c.Key, time.Since(j.start), c.Deadline.Sub(j.start), c.Cause)
		_ = alarm.Sleep(ctx, clock.New(), c.Deadline)
	}
	return result{Finished: c.Value < 0}, nil
}

func (j *journal) add(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, fmt.Sprintf(format, args...))
}

// take returns, sorted, what has happened since it was last called.
func (j *journal) take() []string {
	synctest.Wait()
	j.mu.Lock()
	defer j.mu.Unlock()
	lines := j.lines
	j.lines = nil
	slices.Sort(lines)
	return lines
}

func valueInSeconds(_, value int) time.Duration { return time.Duration(value) * time.Second }

func TestCauses(t *testing.T) {
	for name, c := range map[string]struct {
		end   func(*workers)
		asks  result
		cause error
	}{
		"Terminate":     {end: func(w *workers) { w.Terminate(1, 0) }, cause: lifecycle.ErrDeleted},
		"TerminateWith": {end: func(w *workers) { w.TerminateWith(1, 1, 0) }, cause: lifecycle.ErrDeleted},
		"Replace":       {end: func(w *workers) { w.Replace(maps.All(map[int]int{})) }, cause: lifecycle.ErrDeleted},
		"Stop":          {end: func(w *workers) { w.Stop(1, 0, nil) }, cause: lifecycle.ErrEvicted},
		"Stop, a cause": {end: func(w *workers) { w.Stop(1, 0, errBoom) }, cause: errBoom},
		"Shutdown":      {end: func(w *workers) { _ = w.Shutdown(context.Background()) }, cause: lifecycle.ErrShutdown},
		"Finished":      {end: func(*workers) {}, asks: result{Finished: true}, cause: lifecycle.ErrFinished},
		"Result.Cause":  {end: func(*workers) {}, asks: result{Finished: true, Cause: errBoom}, cause: errBoom},
	} {
		synctest.Test(t, func(t *testing.T) {
			var causes []error
			w, _ := start(t, config{}, func(_ context.Context, _ lifecycle.Phase, call call) (result, error) {
				causes = append(causes, call.Cause)
				return c.asks, nil
			})
			w.Update(1, 1)
			synctest.Wait()
			c.end(w)
			require.NoError(t, w.Wait(t.Context(), 1))
			require.Equal(t, []error{nil, c.cause, c.cause}, causes, name)
		})
	}
}

func TestFirstCauseStaysWhenTheDeadlineMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, j := startJournal(t, config{})
		w.Terminate(1, time.Minute)
		time.Sleep(time.Second)
		w.Stop(1, time.Second, nil)
		require.Equal(t, []string{
			"1: stop from 0s to 1m0s, lifecycle: deleted", "1: stop from 1s to 2s, lifecycle: deleted",
		}, j.take())
		require.Equal(t, "lifecycle: deleted", w.Snapshot().Keys[0].Cause)
	})
}

func TestReplaceActsOnDifferences(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, j := startJournal(t, config{Grace: valueInSeconds})
		w.Update(9, 9)
		j.take()
		w.Replace(maps.All(map[int]int{1: 10, 2: 20, 3: 30}))
		require.Equal(t, []string{"1: sync 10", "2: sync 20", "3: sync 30", "9: stop from 0s to 9s, lifecycle: deleted"}, j.take())

		w.Replace(maps.All(map[int]int{1: 10, 2: 21}))
		require.Equal(t, []string{"2: sync 21", "3: stop from 0s to 30s, lifecycle: deleted"}, j.take())

		// A key that comes back starts again, unless it leaves again first.
		w.Replace(maps.All(map[int]int{1: 10, 2: 21, 3: 30, 9: 9}))
		w.Replace(maps.All(map[int]int{1: 10, 2: 21, 3: 30}))
		time.Sleep(time.Minute)
		require.Equal(t, []string{"3: sync 30"}, j.take())
	})
}

func TestReplaceLeavesAnEndedKeyEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, j := startJournal(t, config{Equal: func(a, b int) bool { return a/10 == b/10 }})
		w.Replace(maps.All(map[int]int{1: 10, 2: -20}))
		require.NoError(t, w.Stop(1, 0, nil)(t.Context()))
		j.take()

		w.Replace(maps.All(map[int]int{1: 11, 2: -20}))
		require.Empty(t, j.take())
		w.Replace(maps.All(map[int]int{1: 20}))
		w.Replace(maps.All(map[int]int{1: 20, 2: -20}))
		require.Equal(t, []string{"1: sync 20", "2: stop from 0s to 0s, lifecycle: finished", "2: sync -20"}, j.take())
	})
}

func TestReplaceEndsARevisionBeforeItsSuccessorStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, j := startJournal(t, config{ExclusiveName: func(int, int) string { return "etcd" }})
		w.Replace(maps.All(map[int]int{1: 1}))
		j.take()
		w.Replace(func(yield func(int, int) bool) { _ = yield(2, 1) && yield(2, 2) })
		require.Equal(t, []string{"1: stop from 0s to 30s, lifecycle: deleted"}, j.take())
		time.Sleep(30 * time.Second)
		require.Equal(t, []string{"2: sync 2"}, j.take())
	})
}

type tier = lifecycle.Tier[int, int]

func below(limit int) func(int, int) bool { return func(key, _ int) bool { return key < limit } }

func TestShutdownGoesTierByTier(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, j := startJournal(t, config{Grace: valueInSeconds})
		w.Replace(maps.All(map[int]int{1: 5, 2: 60, 3: 2, 4: 7, 5: 40}))
		j.take()
		require.NoError(t, w.Shutdown(t.Context(),
			tier{Match: below(3), Grace: 10 * time.Second}, tier{Match: below(0), Grace: time.Hour},
			tier{Match: below(4), Grace: time.Minute}, tier{Match: below(5)}))
		require.Equal(t, []string{
			"1: stop from 0s to 5s, lifecycle: shutting down",
			"2: stop from 0s to 10s, lifecycle: shutting down",
			"3: stop from 10s to 12s, lifecycle: shutting down",
			"4: stop from 12s to 19s, lifecycle: shutting down",
			"5: stop from 19s to 59s, lifecycle: shutting down",
		}, j.take())
		require.Zero(t, w.Snapshot().Records)
	})
}

func TestShutdownAfterRunsContextHasEnded(t *testing.T) {
	for _, returned := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			handler := new(stopRecorder)
			w, err := lifecycle.New[int, int](handler, config{})
			require.NoError(t, err)
			signalled, signal := context.WithCancel(t.Context())
			done := make(chan error, 1)
			go func() { done <- w.Run(signalled) }()
			w.Update(1, 1)
			synctest.Wait()

			signal()
			if returned {
				synctest.Wait()
			}
			require.NoError(t, w.Shutdown(t.Context()))
			require.ErrorIs(t, handler.cause, lifecycle.ErrShutdown)
			require.NoError(t, <-done)
		})
	}
}

type stopRecorder struct{ cause error }

func (*stopRecorder) Sync(context.Context, call) (result, error) { return result{}, nil }
func (*stopRecorder) Terminated(context.Context, call) error     { return nil }

func (s *stopRecorder) Terminating(_ context.Context, c call) error {
	s.cause = c.Cause
	return nil
}

func TestNothingStartsDuringShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, j := startJournal(t, config{ExclusiveName: func(key, _ int) string { return fmt.Sprint(key % 4) }})
		w.Update(1, 1)
		w.Update(2, 2)
		w.Update(5, 5) // waits for the name of 1
		w.Update(7, 7)
		w.Terminate(2, time.Second)
		w.Update(2, 20)
		j.take()

		done := make(chan error)
		go func() { done <- w.Shutdown(t.Context(), tier{Match: below(3), Grace: time.Minute}) }()
		j.take()
		require.True(t, w.ShuttingDown())
		w.Update(1, 10)
		w.Update(8, 8)
		w.Update(7, 70)
		require.NoError(t, <-done)
		w.Replace(maps.All(map[int]int{9: 9}))
		require.Equal(t, []string{
			"5: stop from 1m0s to 1m30s, lifecycle: shutting down",
			"7: stop from 1m0s to 1m30s, lifecycle: shutting down",
			"7: sync 70",
		}, j.take())
		require.Zero(t, w.Snapshot().Records)
	})
}

func TestAStuckKeyHoldsUpNoLaterTier(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _ := start(t, config{}, func(_ context.Context, p lifecycle.Phase, c call) (result, error) {
			if p == lifecycle.PhaseTerminated && c.Key == 1 {
				return result{}, errBoom
			}
			return result{}, nil
		})
		w.Replace(maps.All(map[int]int{1: 1, 2: 2}))
		first := tier{Match: below(2), Grace: 10 * time.Second}
		shutDown := func(limit time.Duration) error {
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			return w.Shutdown(ctx, first)
		}
		require.ErrorContains(t, shutDown(time.Second), "keys left: 2")
		require.Equal(t, lifecycle.PhaseSyncing, w.Phase(2))

		err := shutDown(11 * time.Second)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, "key 1 is still terminated")
		require.Equal(t, lifecycle.PhaseAbsent, w.Phase(2))
	})
}

func TestARepeatedShutdownGivesNoTierItsTimeAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _ := start(t, config{}, func(_ context.Context, p lifecycle.Phase, c call) (result, error) {
			if p == lifecycle.PhaseTerminated && c.Key == 1 {
				return result{}, errBoom
			}
			return result{}, nil
		})
		w.Update(1, 1)
		w.Update(2, 2)
		for _, want := range []lifecycle.Phase{lifecycle.PhaseSyncing, lifecycle.PhaseAbsent} {
			ctx, cancel := context.WithTimeout(t.Context(), 6*time.Second)
			require.Error(t, w.Shutdown(ctx, tier{Match: below(2), Grace: 10 * time.Second}))
			cancel()
			require.Equal(t, want, w.Phase(2))
		}
	})
}

func TestARunThatBeginsDuringShutdownStartsNoKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := &journal{start: time.Now()}
		w, err := lifecycle.New(handler(j.handle), config{})
		require.NoError(t, err)
		w.Update(1, 1)
		w.Update(2, 2)
		done := make(chan error)
		go func() { done <- w.Shutdown(t.Context(), tier{Match: below(2), Grace: time.Second}) }()
		synctest.Wait()
		run(t, w)
		require.NoError(t, <-done)
		require.Equal(t, []string{
			"1: stop from 0s to 1s, lifecycle: shutting down",
			"2: stop from 1s to 31s, lifecycle: shutting down",
		}, j.take())
	})
}

func TestShutdownRefusesANegativeGrace(t *testing.T) {
	w, _ := startJournal(t, config{})
	require.ErrorContains(t, w.Shutdown(t.Context(), tier{}, tier{Grace: -1}), "tier 1")
	require.False(t, w.ShuttingDown())
}
