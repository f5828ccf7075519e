package operations

import (
	"context"
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/opexec"
)

// layouts say what the operations in flight have in common with the measured one.
var layouts = []struct {
	name string
	key  func(i int) opexec.Key
}{
	{"others=volumes", func(i int) opexec.Key { return opexec.Key{Volume: fmt.Sprintf("volume-%06d", i), Node: "node"} }},
	{"others=nodes", func(i int) opexec.Key { return opexec.Key{Volume: "volume", Node: fmt.Sprintf("node-%06d", i)} }},
}

func keys(key func(int) opexec.Key, from, n int) []opexec.Key {
	all := make([]opexec.Key, n)
	for i := range all {
		all[i] = key(from + i)
	}
	return all
}

// BenchmarkRunIdle starts one operation and waits for it, with none in flight.
func BenchmarkRunIdle(b *testing.B) {
	for _, impl := range impls {
		b.Run(impl.name, func(b *testing.B) {
			s := impl.new(b)
			start, key := s.starter(func() {}), layouts[0].key(0)
			b.ReportAllocs()
			for b.Loop() {
				if err := start(key); err != nil {
					b.Fatal(err)
				}
				s.wait()
			}
		})
	}
}

// BenchmarkRunBusy starts one operation and waits for its work, with 10,000 in
// flight. The peer cannot say when one key is released, so both take fresh keys
// in turn and release them while the next begins.
func BenchmarkRunBusy(b *testing.B) {
	const inFlight = 10_000
	for _, layout := range layouts {
		for _, impl := range impls {
			b.Run(layout.name+"/"+impl.name, func(b *testing.B) {
				s := impl.new(b)
				gate, ran := make(chan struct{}), make(chan struct{}, 1)
				defer s.wait()
				defer close(gate)
				hold := s.starter(func() { <-gate })
				for _, key := range keys(layout.key, 0, inFlight) {
					require.NoError(b, hold(key))
				}
				start, probes := s.starter(func() { ran <- struct{}{} }), keys(layout.key, inFlight, 1024)
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					for err := start(probes[i%len(probes)]); err != nil; err = start(probes[i%len(probes)]) {
						require.True(b, s.isBusy(err), err)
						runtime.Gosched() // its last run was descheduled before the release
					}
					<-ran
				}
			})
		}
	}
}

// BenchmarkGrowth runs one operation while many keys are locked. B/key is the
// heap that each lock takes, without its key's strings or a goroutine.
func BenchmarkGrowth(b *testing.B) {
	for _, layout := range layouts {
		for _, n := range []int{1_000, 10_000, 100_000} {
			b.Run(fmt.Sprintf("%s/keys=%d/impl=podrig", layout.name, n), func(b *testing.B) {
				e, held, unlocks := newExecutor(b), keys(layout.key, 0, n), make([]func(), n)
				before := liveHeap()
				for i, key := range held {
					unlock, err := e.TryLock(key, "hold")
					require.NoError(b, err)
					unlocks[i] = unlock
				}
				perKey := (liveHeap() - before) / float64(n)

				op, probes := opexec.Operation{Name: "attach", Func: func(context.Context) error { return nil }}, keys(layout.key, n, n)
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					op.Key = probes[i%n]
					h, err := e.Start(context.Background(), op)
					if err != nil {
						b.Fatal(err)
					}
					<-h.Done()
				}
				b.ReportMetric(perKey, "B/key")
				runtime.KeepAlive(held)
				runtime.KeepAlive(unlocks)
			})
		}
	}
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second frees what pools and finalizers held through the first
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
