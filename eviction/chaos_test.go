package eviction_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/evictiontest"
)

// witness checks that each eviction for memory rests on a reading that is newer than
// the end of the last one that worked.
type witness struct {
	*evictiontest.Node
	t *testing.T

	mu    sync.Mutex
	fresh bool
	asked map[string]bool
}

func (w *witness) Observe(ctx context.Context, r eviction.Resource) (eviction.Observation, error) {
	w.mu.Lock()
	w.fresh = w.fresh || r == eviction.Memory
	w.mu.Unlock()
	return w.Node.Observe(ctx, r)
}

func (w *witness) Evict(ctx context.Context, e eviction.Eviction) error {
	assert.NotEqual(w.t, eviction.SourceStatic, e.Pod.Source)
	w.mu.Lock()
	first := !w.asked[e.Pod.ID]
	assert.False(w.t, first && !w.fresh && e.Signal == eviction.MemoryAvailable, "%s goes on a spent sample", e.Pod)
	w.asked[e.Pod.ID] = true
	w.mu.Unlock()
	err := w.Node.Evict(ctx, e)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fresh = w.fresh && (!first || err != nil || ctx.Err() != nil || e.GracePeriod > time.Second)
	return err
}

// FuzzManager drives Step. This drives Run, whose workers overlap.
func TestRunRecoversFromRandomFaults(t *testing.T) {
	ops := []evictiontest.Op{observeMemory, observeDisk, measureMemory, measureDisk, evictiontest.OpListPods, evictiontest.OpStop}
	for seed := range uint64(8) {
		bubble(t, fmt.Sprint(seed), func(t *testing.T) {
			random, node := rand.New(rand.NewPCG(seed, 0)), roomyNode()
			node.SetPod(static("proxy"), memory(61*Gi))
			w := &witness{Node: node, t: t, asked: map[string]bool{}}
			m, err := eviction.New(w, w, eviction.Config{Settings: softMemory(), MinSamplePeriod: time.Second})
			require.NoError(t, err)
			run(t, m)
			for i := range 150 {
				switch op, id := ops[random.IntN(len(ops))], fmt.Sprint(i); random.IntN(10) {
				case 0:
					node.Fail(op, assert.AnError)
				case 1:
					node.Hang(op)
				case 2, 3, 4:
					node.Fail(op, nil)
				case 5:
					m.Wake()
				case 6, 7:
					node.SetPod(pod(id), eviction.Usage{Memory: random.Int64N(Gi), Local: eviction.DiskUsage{Bytes: random.Int64N(30 * Gi)}})
					if random.IntN(2) == 0 {
						node.IgnoreSIGTERM(id)
					}
				default:
					advance(time.Duration(random.IntN(100)) * floor)
				}
			}
			for _, op := range ops {
				node.Fail(op, nil)
			}
			advance(15 * time.Minute)
			assert.Empty(t, conditions(m))
			assert.Zero(t, m.Snapshot().Records)
		})
	}
}
