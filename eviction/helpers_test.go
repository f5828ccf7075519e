package eviction_test

import (
	"context"
	"encoding/json"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/evictiontest"
)

const (
	Mi = int64(1) << 20
	Gi = int64(1) << 30

	floor = 100 * time.Millisecond
)

var (
	epoch         = time.Unix(1_000_000, 0)
	observeMemory = evictiontest.OpObserve(eviction.Memory)
	observeDisk   = evictiontest.OpObserve(eviction.EphemeralStorage)
	measureMemory = evictiontest.OpMeasure(eviction.Memory)
	measureDisk   = evictiontest.OpMeasure(eviction.EphemeralStorage)
)

func bubble(t *testing.T, name string, f func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

// advance lets d go by, and all that falls due with it.
func advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func pod(id string) eviction.Pod { return eviction.Pod{ID: id, GracePeriod: 30 * time.Second} }

func static(id string) eviction.Pod { return eviction.Pod{ID: id, Source: eviction.SourceStatic} }

func memory(n int64) eviction.Usage { return eviction.Usage{Memory: n} }

func disk(n int64) eviction.Usage { return eviction.Usage{Layers: eviction.DiskUsage{Bytes: n}} }

// roomyNode is far from every default threshold.
func roomyNode() *evictiontest.Node {
	node := new(evictiontest.Node)
	node.SetCapacity(eviction.MemoryAvailable, 64*Gi)
	node.SetCapacity(eviction.NodeFSAvailable, 100*Gi)
	return node
}

func softMemory() eviction.Settings {
	return eviction.Settings{
		Soft:              eviction.Thresholds{eviction.MemoryAvailable: {Quantity: Gi}},
		SoftGracePeriod:   eviction.GracePeriods{eviction.MemoryAvailable: time.Minute},
		MaxPodGracePeriod: -1,
	}
}

func newManager(t *testing.T, node *evictiontest.Node, cfg eviction.Config) *eviction.Manager {
	t.Helper()
	m, err := eviction.New(node, node, cfg)
	require.NoError(t, err)
	return m
}

// run runs m until the test ends, and returns after its first round.
func run(t *testing.T, m *eviction.Manager) *eviction.Manager {
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { assert.NoError(t, m.Run(ctx)) })
	t.Cleanup(func() {
		cancel()
		wg.Wait()
		_, err := json.Marshal(m.Snapshot())
		assert.NoError(t, err)
	})
	synctest.Wait()
	return m
}

func victims(evictions []eviction.Eviction) (ids []string) {
	for _, e := range evictions {
		ids = append(ids, e.Pod.ID)
	}
	return ids
}

func conditions(m *eviction.Manager) []eviction.Condition {
	on, _ := m.Conditions()
	return on
}

func newPolicy(t *testing.T, cfg eviction.Config) *eviction.Policy {
	t.Helper()
	p, err := eviction.NewPolicy(cfg)
	require.NoError(t, err)
	return p
}

// reading is an observation of one signal whose capacity is 10Gi.
func reading(signal eviction.Signal, available int64) eviction.Observation {
	return eviction.Observation{Signals: map[eviction.Signal]eviction.Reading{signal: {Available: available, Capacity: 10 * Gi}}}
}

type observerFunc func(context.Context, eviction.Resource) (eviction.Observation, error)

func (f observerFunc) Observe(ctx context.Context, r eviction.Resource) (eviction.Observation, error) {
	return f(ctx, r)
}

// journal collects what hooks are told.
type journal[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (j *journal[T]) add(entry T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

func (j *journal[T]) all() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.entries
}
