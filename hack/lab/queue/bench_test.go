package queue

import (
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientqueue "k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"github.com/podrig/podrig/workqueue"
)

// Both sides are called through an interface, and neither reports metrics.
type queue = clientqueue.TypedRateLimitingInterface[string]

func newOurs(b *testing.B) *workqueue.Queue[string] {
	q, err := workqueue.New(workqueue.Config[string]{})
	require.NoError(b, err)
	return q
}

func besideClientGo(b *testing.B, run func(b *testing.B, newQueue func() queue)) {
	b.Run("impl=peer", func(b *testing.B) {
		b.ReportAllocs()
		run(b, func() queue {
			return clientqueue.NewTypedRateLimitingQueue(clientqueue.DefaultTypedControllerRateLimiter[string]())
		})
	})
	b.Run("impl=podrig", func(b *testing.B) {
		b.ReportAllocs()
		run(b, func() queue { return newOurs(b) })
	})
}

func makeKeys(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprintf("default/pod-%06d", i)
	}
	return keys
}

func eachSize(b *testing.B, run func(b *testing.B, keys []string)) {
	for _, n := range []int{1_000, 10_000, 100_000} {
		b.Run(fmt.Sprintf("keys=%d", n), func(b *testing.B) { run(b, makeKeys(n)) })
	}
}

func liveBytes() float64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

func BenchmarkAddGetDone(b *testing.B) {
	keys := makeKeys(1024)
	besideClientGo(b, func(b *testing.B, newQueue func() queue) {
		q := newQueue()
		defer q.ShutDown()
		for i := 0; b.Loop(); i++ {
			q.Add(keys[i%1024])
			key, _ := q.Get()
			q.Done(key)
		}
	})
}

// Keys come in batches of distinct ones, so that no add collapses and both sides
// hand out every one.
func BenchmarkFourProducersFourWorkers(b *testing.B) {
	const producers, workers, batch = 4, 4, 100_000
	keys := makeKeys(batch)
	besideClientGo(b, func(b *testing.B, newQueue func() queue) {
		q := newQueue()
		defer q.ShutDown()
		var handled, working sync.WaitGroup
		for range workers {
			working.Go(func() {
				for key, shutDown := q.Get(); !shutDown; key, shutDown = q.Get() {
					q.Done(key)
					handled.Done()
				}
			})
		}
		b.ResetTimer()
		for left := b.N; left > 0; left -= batch {
			n := min(left, batch)
			handled.Add(n)
			for p := range producers {
				go func() {
					for _, key := range keys[p*n/producers : (p+1)*n/producers] {
						q.Add(key)
					}
				}()
			}
			handled.Wait()
		}
		b.StopTimer()
		q.ShutDown()
		working.Wait()
	})
}

// One operation delays 100,000 keys in a new queue. client-go files them in the
// background, so a last key with the least delay shows when it has finished.
func BenchmarkAddAfter100000(b *testing.B) {
	keys := makeKeys(100_000)
	besideClientGo(b, func(b *testing.B, newQueue func() queue) {
		for b.Loop() {
			q := newQueue()
			delayAll(q, keys)
			b.StopTimer()
			q.ShutDown()
			b.StartTimer()
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(keys)), "ns/key")
	})
}

func delayAll(q queue, keys []string) {
	for i, key := range keys {
		q.AddAfter(key, time.Hour+time.Duration(i*7919%len(keys))*time.Millisecond)
	}
	q.AddAfter("last", time.Nanosecond)
	last, _ := q.Get()
	q.Done(last)
}

// Get, Done and Add with that many keys queued.
func BenchmarkGrowthQueued(b *testing.B) {
	eachSize(b, func(b *testing.B, keys []string) {
		besideClientGo(b, func(b *testing.B, newQueue func() queue) {
			before := liveBytes()
			q := newQueue()
			defer q.ShutDown()
			for _, key := range keys {
				q.Add(key)
			}
			held := liveBytes() - before
			for b.Loop() {
				key, _ := q.Get()
				q.Done(key)
				q.Add(key)
			}
			b.ReportMetric(held/float64(len(keys)), "B/key")
		})
	})
}

// An AddAfter that moves one of that many delayed keys ahead of the others.
func BenchmarkGrowthDelayed(b *testing.B) {
	eachSize(b, func(b *testing.B, keys []string) {
		besideClientGo(b, func(b *testing.B, newQueue func() queue) {
			before := liveBytes()
			q := newQueue()
			defer q.ShutDown()
			q.AddAfter("first", 30*time.Minute)
			for _, key := range keys {
				q.AddAfter(key, 1e6*time.Hour)
			}
			delayAll(q, nil)
			held := liveBytes() - before
			for i := 0; b.Loop(); i++ {
				q.AddAfter(keys[i%len(keys)], 1e5*time.Hour-time.Duration(i)*time.Millisecond)
			}
			b.ReportMetric(held/float64(len(keys)), "B/key")
		})
	})
}

type prioritized struct {
	add  func(key string, priority int)
	get  func() (key string, priority int)
	done func(key string)
}

func besideControllerRuntime(b *testing.B, run func(b *testing.B, q prioritized)) {
	b.Run("impl=peer", func(b *testing.B) {
		b.ReportAllocs()
		q := priorityqueue.New[string]("") // no name, no metrics
		defer q.ShutDown()
		run(b, prioritized{
			add:  func(key string, priority int) { q.AddWithOpts(priorityqueue.AddOpts{Priority: &priority}, key) },
			get:  func() (string, int) { key, priority, _ := q.GetWithPriority(); return key, priority },
			done: q.Done,
		})
	})
	b.Run("impl=podrig", func(b *testing.B) {
		b.ReportAllocs()
		q, ctx := newOurs(b), b.Context()
		run(b, prioritized{
			add:  func(key string, priority int) { q.AddWith(key, workqueue.AddOptions{Priority: priority, Merge: true}) },
			get:  func() (string, int) { key, priority, _ := q.NextWithPriority(ctx); return key, priority },
			done: q.Done,
		})
	})
}

var priorities = [4]int{-100, 0, 10, 100}

func BenchmarkPriorityAddGetDone(b *testing.B) {
	keys := makeKeys(1024)
	besideControllerRuntime(b, func(b *testing.B, q prioritized) {
		for i := 0; b.Loop(); i++ {
			q.add(keys[i%1024], priorities[i%4])
			key, _ := q.get()
			q.done(key)
		}
	})
}

func BenchmarkGrowthPriority(b *testing.B) {
	eachSize(b, func(b *testing.B, keys []string) {
		besideControllerRuntime(b, func(b *testing.B, q prioritized) {
			cycle := func() {
				key, priority := q.get()
				q.done(key)
				q.add(key, priority)
			}
			before := liveBytes()
			for i, key := range keys {
				q.add(key, priorities[i%4])
			}
			cycle() // the peer buffers adds until a Get
			held := liveBytes() - before
			for b.Loop() {
				cycle()
			}
			b.ReportMetric(held/float64(len(keys)), "B/key")
		})
	})
}
