package ctrlqueue_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	clientqueue "k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/podrig/podrig/contrib/ctrlqueue"
	"github.com/podrig/podrig/workqueue"
)

var controllers atomic.Int64

// newName keeps the tests, and their reruns, apart in the global registry.
func newName() string { return fmt.Sprint("controller-", controllers.Add(1)) }

// series returns a controller's values in controller-runtime's registry. A histogram's is its sum.
func series(t *testing.T, controller string) map[string]float64 {
	families, err := ctrlmetrics.Registry.Gather()
	require.NoError(t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			labels := map[string]string{}
			for _, label := range m.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
			if labels["controller"] == controller && labels["name"] == controller {
				name := strings.TrimSpace(family.GetName() + " " + labels["priority"])
				values[name] = m.GetGauge().GetValue() + m.GetCounter().GetValue() + m.GetHistogram().GetSampleSum()
			}
		}
	}
	return values
}

func TestSeriesAreThoseOfControllerRuntimesOwnQueue(t *testing.T) {
	type queue = priorityqueue.PriorityQueue[int]
	synctest.Test(t, func(t *testing.T) {
		newLimiter := func() clientqueue.TypedRateLimiter[int] {
			return clientqueue.NewTypedItemExponentialFailureRateLimiter[int](250*time.Millisecond, time.Hour)
		}
		theirName, ourName := newName(), newName()
		theirs := priorityqueue.New(theirName, func(o *priorityqueue.Opts[int]) { o.RateLimiter = newLimiter() })
		defer theirs.ShutDown()
		newQueue, err := ctrlqueue.Factory(workqueue.Config[int]{})
		require.NoError(t, err)
		ours := newQueue(ourName, newLimiter()).(queue)
		defer ours.ShutDown()

		for i, step := range []func(queue){
			func(q queue) { q.AddWithOpts(priorityqueue.AddOpts{Priority: new(-100)}, 1, 2, 3) },
			func(q queue) { q.Add(2); q.AddAfter(4, 1250*time.Millisecond) },
			func(q queue) { q.Get(); q.AddRateLimited(2) },
			func(q queue) { q.Get() },
			func(q queue) { q.Done(2) },
			func(q queue) { q.Get(); q.Get() },
		} {
			step(theirs)
			step(ours)
			time.Sleep(time.Second)
			synctest.Wait()
			require.Equal(t, series(t, theirName), series(t, ourName), "step %d", i)
		}
		got := series(t, ourName)
		require.Len(t, got, 8)
		require.Equal(t, 1.0, got["workqueue_depth -100"])
		require.Equal(t, 3.0, got["workqueue_longest_running_processor_seconds"])
	})
}

func TestHooksAreCalledTooAndTheirPanicsChangeNoSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls []string
		note := func(hook string) {
			calls = append(calls, hook)
			panic(hook)
		}
		name := newName()
		q, err := ctrlqueue.New(name, nil, workqueue.Config[int]{Hooks: workqueue.Hooks{
			OnAdd:   func() { note("add") },
			OnGet:   func(time.Duration) { note("get") },
			OnDone:  func(time.Duration) { note("done") },
			OnRetry: func() { note("retry") },
			OnDepth: func(int, int) { note("depth") },
		}})
		require.NoError(t, err)
		defer q.ShutDown()
		q.Add(1)
		q.Get()
		q.Done(1)
		q.Add(2)
		q.Unwrap().Remove(2)
		q.AddAfter(3, time.Hour)

		require.Equal(t, "depth add depth get done depth add depth retry", strings.Join(calls, " "))
		got := series(t, name)
		require.Equal(t, 2.0, got["workqueue_adds_total"])
		require.Equal(t, 1.0, got["workqueue_retries_total"])
		require.Contains(t, got, "workqueue_depth 0")
		require.Zero(t, got["workqueue_depth 0"])
	})
}

func TestAQueueWithNoNameHasNoSeries(t *testing.T) {
	q, err := ctrlqueue.New("", nil, workqueue.Config[int]{})
	require.NoError(t, err)
	q.Add(1)
	q.ShutDownWithDrain()
	require.NotContains(t, series(t, ""), "workqueue_adds_total")

	_, err = ctrlqueue.New("", nil, workqueue.Config[int]{MaxOvertakes: -1})
	require.ErrorContains(t, err, "MaxOvertakes")
}
