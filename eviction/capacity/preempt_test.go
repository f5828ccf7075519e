package capacity_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/capacity"
)

var _ capacity.Preempter = eviction.Evictor(nil)

type evictFunc func(context.Context, eviction.Eviction) error

func (f evictFunc) Evict(ctx context.Context, e eviction.Eviction) error { return f(ctx, e) }

// slow stops each pod in ten seconds.
func slow() capacity.Config {
	return capacity.Config{Preempter: evictFunc(func(ctx context.Context, _ eviction.Eviction) error {
		select {
		case <-time.After(10 * time.Second):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})}
}

// startAdmit returns once Admit has blocked or ended.
func startAdmit(ctx context.Context, l *capacity.Ledger, p eviction.Pod) <-chan error {
	done := make(chan error, 1)
	go func() { done <- l.Admit(ctx, p) }()
	synctest.Wait()
	return done
}

func TestPreemptionOrder(t *testing.T) {
	victim := pod("victim", 50)
	victim.GracePeriod = time.Hour
	for limit, grace := range map[time.Duration]time.Duration{0: 30 * time.Second, 2 * time.Hour: time.Hour} {
		var got eviction.Eviction
		var reported string
		l := node(t, 100, capacity.Config{
			MaxGracePeriod: limit,
			Preempter:      evictFunc(func(_ context.Context, e eviction.Eviction) error { got = e; return nil }),
			Hooks:          capacity.Hooks{OnEviction: func(e eviction.Eviction, _ time.Duration, _ error) { reported = e.Pod.ID; panic("survived") }},
		}, victim)
		require.NoError(t, l.Admit(t.Context(), static("etcd", 60)))
		assert.Equal(t, eviction.Eviction{Pod: victim, GracePeriod: grace, Reason: "Preempting",
			Message: "The pod was stopped to make room for the critical pod etcd."}, got)
		assert.Equal(t, "victim", reported)
		assert.Equal(t, []string{"etcd"}, held(l))
	}
}

func TestNothingIsKilledInVain(t *testing.T) {
	legacy := pod("legacy", 30)
	legacy.Namespace, legacy.Annotations = "kube-system", map[string]string{"scheduler.alpha.kubernetes.io/critical-pod": ""}
	l := node(t, 100, capacity.Config{
		Criticality: eviction.Criticality{LegacyAnnotation: true},
		Preempter:   evictFunc(func(_ context.Context, e eviction.Eviction) error { t.Error("evicted", e.Pod); return nil }),
	}, static("a", 30), legacy, pod("b", 40))

	top := static("top", 41)
	top.Priority = eviction.SystemNodeCritical
	r := rejection(t, l.Admit(t.Context(), top))
	assert.True(t, r.Retry)
	assert.Contains(t, r.Message, "would not be enough")
	assert.False(t, rejection(t, l.Admit(t.Context(), pod("ordinary", 1))).Retry)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, l.Admit(ctx, static("late", 1)), context.Canceled)
}

func TestRoomIsHeldDuringPreemption(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := node(t, 100, slow(), pod("a", 45), pod("b", 45)), time.Now()
		done := startAdmit(t.Context(), l, static("etcd", 90))
		assert.Equal(t, "etcd", l.Snapshot().PreemptingFor)
		victim := rejection(t, l.Admit(t.Context(), pod("a", 45)))
		assert.Equal(t, capacity.ReasonPreempting, victim.Reason)
		assert.True(t, victim.Retry, "its worker must leave the end to the Preempter")

		l.Release("a")
		assert.True(t, rejection(t, l.Admit(t.Context(), pod("thief", 10))).Retry)
		require.NoError(t, l.Admit(t.Context(), pod("a", 0)))

		require.NoError(t, <-done)
		assert.Equal(t, 10*time.Second, time.Since(start), "the victims stop together")
		assert.Equal(t, []string{"a", "etcd"}, held(l), "the new a is not the victim")
		require.NoError(t, l.Admit(t.Context(), pod("thief", 10)))
	})
}

func TestCriticalPodsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := node(t, 100, slow(), pod("a", 60), pod("b", 40))
		first := startAdmit(t.Context(), l, static("first", 50))
		same := startAdmit(t.Context(), l, static("first", 50))
		second := startAdmit(t.Context(), l, static("second", 10))
		assert.Equal(t, 2, l.Snapshot().Waiting)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := l.Admit(ctx, static("hasty", 50))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorContains(t, err, "waiting for the preemption for pod first")

		require.NoError(t, errors.Join(<-first, <-same, <-second))
		assert.Equal(t, []string{"b", "first", "second"}, held(l), "one victim made room for both")
		assert.Zero(t, l.Snapshot().Waiting)
	})
}

func TestAdoptionCanTakeTheRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := node(t, 100, slow(), pod("a", 60))
		critical := pod("dns", 60)
		critical.Priority = eviction.SystemClusterCritical
		done := startAdmit(t.Context(), l, critical)
		require.NoError(t, l.Adopt(pod("found", 60)))
		assert.True(t, rejection(t, <-done).Retry)
		assert.Equal(t, []string{"found"}, held(l))
	})
}

func TestFailedVictimStaysAndGoesFirstNextTime(t *testing.T) {
	errStuck := errors.New("stuck")
	for name, fail := range map[string]func() error{
		"error": func() error { return errStuck },
		"panic": func() error { panic(errStuck) },
	} {
		failing := true
		l := node(t, 100, capacity.Config{Preempter: evictFunc(func(context.Context, eviction.Eviction) error {
			if failing {
				return fail()
			}
			return nil
		})}, pod("a", 60), pod("b", 40))

		err := l.Admit(t.Context(), static("etcd", 50))
		assert.True(t, rejection(t, err).Retry, name)
		assert.ErrorIs(t, err, errStuck, name)
		assert.Equal(t, name != "error", errors.As(err, new(*eviction.PanicError)), name)
		assert.Equal(t, []string{"a", "b"}, held(l), name)
		assert.True(t, l.Snapshot().Reservations[0].Preempted, name)

		failing = false
		require.NoError(t, l.Admit(t.Context(), static("etcd", 10)), name)
		assert.Equal(t, []string{"b", "etcd"}, held(l), "b is smaller, but a is already dying")
	}
}

func TestEvictTimeoutOnAMockClock(t *testing.T) {
	mock, called := clock.NewMock(), make(chan context.Context)
	victim := pod("a", 100)
	victim.GracePeriod = 5 * time.Second
	l := node(t, 100, capacity.Config{Clock: mock, Preempter: evictFunc(func(ctx context.Context, _ eviction.Eviction) error {
		called <- ctx
		<-ctx.Done()
		return ctx.Err()
	})}, victim)
	done := make(chan error)
	go func() { done <- l.Admit(t.Context(), static("etcd", 1)) }()
	ctx := <-called
	mock.Add(34 * time.Second)
	require.NoError(t, ctx.Err())
	mock.Add(time.Second)
	err := <-done
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorContains(t, err, "preempting pod a")
}

func TestAVictimThatNeverStopsIsPassedOver(t *testing.T) {
	errStuck := errors.New("stuck")
	l := node(t, 100, capacity.Config{Preempter: evictFunc(func(_ context.Context, e eviction.Eviction) error {
		if e.Pod.ID == "a" {
			return errStuck
		}
		return nil
	})}, pod("a", 40), pod("b", 60))
	for range 2 {
		require.ErrorIs(t, l.Admit(t.Context(), static("etcd", 30)), errStuck)
	}
	require.NoError(t, l.Admit(t.Context(), static("etcd", 30)))
	assert.Equal(t, []string{"a", "etcd"}, held(l))
	assert.ErrorIs(t, l.Admit(t.Context(), static("proxy", 70)), errStuck, "it is still tried when nothing else will do")
}

func TestPreemptByPriority(t *testing.T) {
	important, batch := pod("important", 50), pod("batch", 50)
	important.Priority = 1000
	batch.QOS = eviction.Guaranteed
	for byPriority, survivor := range map[bool]string{false: "batch", true: "important"} {
		l := node(t, 100, capacity.Config{
			PreemptByPriority: byPriority, Preempter: evictFunc(func(context.Context, eviction.Eviction) error { return nil }),
		}, important, batch)
		require.NoError(t, l.Admit(t.Context(), static("etcd", 50)))
		assert.ElementsMatch(t, []string{"etcd", survivor}, held(l))
	}
}

func TestHooksChangeNoAnswer(t *testing.T) {
	for _, breakage := range []func(){func() { panic("broken") }} {
		l := node(t, 100, capacity.Config{Hooks: capacity.Hooks{OnAdmit: func(_ eviction.Pod, r *eviction.RejectionError) {
			if r != nil {
				r.Retry = true
			}
			breakage()
		}}})
		require.NoError(t, l.Admit(t.Context(), pod("a", 100)))
		assert.False(t, rejection(t, l.Admit(t.Context(), pod("b", 1))).Retry)
	}
}
