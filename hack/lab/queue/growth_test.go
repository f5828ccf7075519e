package queue

import (
	"context"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/workqueue/outbox"
)

// benchmarkGivingUp cancels one call of wait among that many that go on waiting.
// Each waiter starts again when it is cancelled.
func benchmarkGivingUp(b *testing.B, waiters int, wait func(context.Context)) {
	cancels := make(chan context.CancelFunc, waiters)
	gaveUp := make(chan struct{})
	for range waiters {
		go func() {
			for b.Context().Err() == nil {
				ctx, cancel := context.WithCancel(b.Context())
				cancels <- cancel
				wait(ctx)
				select {
				case gaveUp <- struct{}{}:
				case <-b.Context().Done():
				}
			}
		}()
	}
	for len(cancels) < waiters {
		runtime.Gosched()
	}
	for b.Loop() {
		cancel := <-cancels
		cancel()
		<-gaveUp
	}
}

func BenchmarkGrowthCancelledNext(b *testing.B) {
	eachSize(b, func(b *testing.B, keys []string) {
		q := newOurs(b)
		benchmarkGivingUp(b, len(keys), func(ctx context.Context) { _, _ = q.Next(ctx) })
	})
}

func BenchmarkGrowthCancelledDrain(b *testing.B) {
	eachSize(b, func(b *testing.B, keys []string) {
		q := newOurs(b)
		q.Add("stuck")
		benchmarkGivingUp(b, len(keys), func(ctx context.Context) { _ = q.Drain(ctx) })
	})
}

// A further ShutDown, as each of many workers may call, with that many keys queued.
func BenchmarkGrowthShutDownAgain(b *testing.B) {
	eachSize(b, func(b *testing.B, keys []string) {
		q := newOurs(b)
		for _, key := range keys {
			q.Add(key)
		}
		q.ShutDown()
		for b.Loop() {
			q.ShutDown()
		}
	})
}

// One operation puts that many keys in an outbox, and delivers them.
func BenchmarkGrowthOutbox(b *testing.B) {
	eachSize(b, func(b *testing.B, keys []string) {
		send := func(context.Context, outbox.Change[string, int]) error { return nil }
		o, err := outbox.New(outbox.SenderFunc[string, int](send), outbox.Config{})
		require.NoError(b, err)
		for b.Loop() {
			for _, key := range keys {
				o.Put(key, 0)
			}
			_, err := o.Flush(b.Context())
			require.NoError(b, err)
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(keys)), "ns/key")
	})
}
