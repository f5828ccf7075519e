package capacity_test

import (
	"encoding/json"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/capacity"
	"github.com/podrig/podrig/eviction/evictiontest"
)

type amounts = eviction.Resources

func pod(id string, memory int64) eviction.Pod {
	return eviction.Pod{ID: id, Requests: amounts{eviction.Memory: memory}}
}

func static(id string, memory int64) eviction.Pod {
	p := pod(id, memory)
	p.Source = eviction.SourceStatic
	return p
}

// node returns a Ledger with that much memory, on which pods run.
func node(t testing.TB, memory int64, cfg capacity.Config, pods ...eviction.Pod) *capacity.Ledger {
	l, err := capacity.New(amounts{eviction.Memory: memory}, cfg)
	require.NoError(t, err)
	for _, p := range pods {
		require.NoError(t, l.Adopt(p))
	}
	return l
}

func rejection(t *testing.T, err error) *eviction.RejectionError {
	t.Helper()
	var r *eviction.RejectionError
	require.ErrorAs(t, err, &r)
	return r
}

func held(l *capacity.Ledger) (ids []string) {
	for _, r := range l.Snapshot().Reservations {
		ids = append(ids, r.ID)
	}
	return ids
}

func TestFit(t *testing.T) {
	for _, c := range []struct {
		requests amounts
		reason   string
	}{
		{amounts{"cpu": 1000, "memory": 100, "a.b/gpu": 1}, ""},
		{amounts{"ephemeral-storage": 1 << 50, "a.b/fpga": 0, "pods": 9}, ""},
		{amounts{"memory": 101}, "OutOfmemory"},
		{amounts{"a.b/gpu": 2, "memory": 101, "cpu": 1001}, "OutOfcpu"},
		{amounts{"a.b/gpu": 2}, "OutOfa.b/gpu"},
		{amounts{"a.b/fpga": 1}, "OutOfa.b/fpga"},
		{amounts{"memory": -1}, capacity.ReasonInvalidPod},
	} {
		l, err := capacity.New(amounts{"cpu": 1000, "memory": 100, "a.b/gpu": 1, capacity.Pods: 1}, capacity.Config{})
		require.NoError(t, err)
		err = l.Admit(t.Context(), eviction.Pod{ID: "a", Requests: c.requests})
		if c.reason == "" {
			require.NoError(t, err, c.requests)
			assert.Equal(t, "OutOfpods", rejection(t, l.Admit(t.Context(), eviction.Pod{ID: "b"})).Reason)
		} else {
			assert.Equal(t, c.reason, rejection(t, err).Reason)
			assert.Empty(t, l.Snapshot().Reserved)
		}
	}
}

func TestRejectionExplainsItself(t *testing.T) {
	var seen []*eviction.RejectionError
	l := node(t, 100, capacity.Config{Hooks: capacity.Hooks{
		OnAdmit: func(_ eviction.Pod, r *eviction.RejectionError) { seen = append(seen, r) },
	}})
	require.NoError(t, l.Admit(t.Context(), pod("a", 70)))
	want := &eviction.RejectionError{Reason: "OutOfmemory", Message: "The node has too little of memory (requested 50, short by 20, allocatable 100)."}
	assert.Equal(t, want, l.Admit(t.Context(), pod("b", 50)))
	assert.Equal(t, []*eviction.RejectionError{nil, want}, seen)
	assert.True(t, rejection(t, l.Admit(t.Context(), static("c", 50))).Retry)
}

func TestConcurrentAdmissionsCannotOvercommit(t *testing.T) {
	l := node(t, 100, capacity.Config{})
	var admitted atomic.Int32
	var wg sync.WaitGroup
	for i := range 200 {
		wg.Go(func() {
			if l.Admit(t.Context(), pod(fmt.Sprint(i), 10)) == nil {
				admitted.Add(1)
			}
		})
	}
	wg.Wait()
	assert.EqualValues(t, 10, admitted.Load())
}

func TestAdmittingAgainResizes(t *testing.T) {
	l := node(t, 100, capacity.Config{}, pod("a", 60))
	require.NoError(t, l.Admit(t.Context(), pod("a", 100)))
	require.Error(t, l.Admit(t.Context(), pod("a", 101)))
	assert.Equal(t, amounts{"memory": 100, "pods": 1}, l.Snapshot().Reserved)

	require.NoError(t, l.SetAllocatable(amounts{"memory": 10}))
	require.NoError(t, l.Admit(t.Context(), pod("a", 50)), "shrinking needs no room")
	assert.Equal(t, amounts{"memory": 50, "pods": 1}, l.Snapshot().Reserved)
}

func TestAdoptionIsNotChecked(t *testing.T) {
	l := node(t, 100, capacity.Config{}, pod("a", math.MaxInt64), pod("b", math.MaxInt64), pod("c", 2))
	require.Error(t, l.Admit(t.Context(), pod("d", 1)), "the sum is 2⁶⁴")
	require.NoError(t, l.Admit(t.Context(), pod("d", 0)), "it asks for no memory")
	for _, id := range []string{"a", "b", "b", "unknown"} {
		l.Release(id)
	}
	assert.Equal(t, amounts{"memory": 2, "pods": 2}, l.Snapshot().Reserved)
}

func TestBatchAdmitsStaticPodsFirst(t *testing.T) {
	critical := pod("critical", 40)
	critical.PriorityClassName = "system-node-critical"
	batch := []eviction.Pod{pod("big", 40), critical, pod("first", 10), pod("second", 10), static("static", 50)}

	l := node(t, 100, capacity.Config{})
	errs := l.AdmitAll(t.Context(), batch)
	assert.Equal(t, []string{"critical", "first", "static"}, held(l))
	for i, refused := range []bool{true, false, false, true, false} {
		assert.Equal(t, refused, errs[i] != nil, batch[i].ID)
	}
	l = node(t, 50, capacity.Config{})
	l.AdmitAll(t.Context(), batch)
	assert.Equal(t, []string{"static"}, held(l))
}

func TestBadInput(t *testing.T) {
	_, err := capacity.New(amounts{"cpu": -1}, capacity.Config{})
	assert.ErrorContains(t, err, "capacity: allocatable cpu is -1")
	_, err = capacity.New(nil, capacity.Config{EvictTimeout: -time.Second})
	assert.ErrorContains(t, err, "EvictTimeout")
	l := node(t, 1, capacity.Config{})
	assert.ErrorContains(t, l.Adopt(pod("", 1)), "ID is empty")
	assert.ErrorContains(t, l.Adopt(pod("a", -1)), "request for memory is -1")
	assert.Empty(t, held(l))
}

func TestSnapshotIsACopyInJSON(t *testing.T) {
	l := node(t, 100, capacity.Config{}, static("b", 1), pod("a", 2))
	l.Snapshot().Allocatable["memory"] = 0
	l.Snapshot().Reservations[0].Requests["memory"] = 0
	data, err := json.Marshal(l.Snapshot())
	require.NoError(t, err)
	assert.JSONEq(t, `{"allocatable": {"memory": 100}, "reserved": {"memory": 3, "pods": 2}, "waiting": 0, "records": 2,
		"reservations": [{"id": "a", "pod": "a", "requests": {"memory": 2}},
			{"id": "b", "pod": "b", "requests": {"memory": 1}, "critical": true}]}`, string(data))
}

func BenchmarkAdmitRelease(b *testing.B) {
	for _, n := range []int{1000, 10_000, 100_000} {
		b.Run(fmt.Sprint("pods=", n), func(b *testing.B) {
			l := node(b, math.MaxInt64, capacity.Config{})
			for i := range n {
				require.NoError(b, l.Adopt(pod(fmt.Sprint(i), 1)))
			}
			p, ctx := pod("new", 1), b.Context()
			b.ReportAllocs()
			for b.Loop() {
				if err := l.Admit(ctx, p); err != nil {
					b.Fatal(err)
				}
				l.Release(p.ID)
			}
		})
	}
}

func TestBeforeIsAskedUntilThePodHoldsAReservation(t *testing.T) {
	host := new(evictiontest.Node)
	host.SetCapacity(eviction.NodeFSAvailable, 100)
	pressure, err := eviction.New(host, host, eviction.Config{DryRun: true})
	require.NoError(t, err)
	l := node(t, 10, capacity.Config{Before: []eviction.Admitter{pressure}})
	assert.Equal(t, eviction.ReasonConditionsUnknown, rejection(t, l.Admit(t.Context(), pod("b", 1))).Reason)
	assert.Empty(t, l.Pods())

	_, err = pressure.Step(t.Context())
	require.NoError(t, err)
	require.NoError(t, l.Admit(t.Context(), pod("b", 1)))
	host.SetAvailable(eviction.NodeFSAvailable, 0)
	_, err = pressure.Step(t.Context())
	require.NoError(t, err)
	assert.Equal(t, eviction.ReasonEvicted, rejection(t, l.Admit(t.Context(), pod("c", 1))).Reason)
	require.NoError(t, l.Admit(t.Context(), pod("b", 2)))
	require.NoError(t, l.Admit(t.Context(), static("a", 1)))
	assert.Equal(t, []eviction.Pod{static("a", 1), pod("b", 2)}, l.Pods())

	_, err = capacity.New(nil, capacity.Config{Before: []eviction.Admitter{nil}})
	require.ErrorContains(t, err, "Config.Before")
}
