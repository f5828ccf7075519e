//go:build unix

package operations

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/opexec"
	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/attach/attachtest"
)

// crowds are workloads in which each of n callers could disturb all the others.
// Each sets the callers up, and returns the part to measure.
var crowds = []struct {
	name    string
	prepare func(b *testing.B, n int) (measured func())
}{
	{"failing", failingEvery(1)},
	{"flaky", failingEvery(2)},
	{"wait-timeouts", waitTimeouts},
	{"cancel-mixed-keys", cancelMixedKeys},
	{"cancel-same-attach", cancelSameAttach},
}

// BenchmarkCrowd reports the CPU time for each caller, which should not grow with their number.
func BenchmarkCrowd(b *testing.B) {
	for _, crowd := range crowds {
		for _, n := range []int{300, 3000} {
			b.Run(fmt.Sprintf("%s/callers=%d/impl=podrig", crowd.name, n), func(b *testing.B) {
				var total time.Duration
				for b.Loop() {
					measured := crowd.prepare(b, n)
					runtime.GC()
					before := cpuTime(b)
					measured()
					total += cpuTime(b) - before
				}
				b.ReportMetric(0, "ns/op") // it would include the setup
				b.ReportMetric(float64(total)/float64(b.N*n), "cpu-ns/caller")
			})
		}
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func together(n int, f func()) {
	var callers sync.WaitGroup
	for range n {
		callers.Go(f)
	}
	callers.Wait()
}

func failingEvery(period int) func(*testing.B, int) func() {
	return func(b *testing.B, n int) func() {
		e, err := opexec.New(opexec.Config{MaxBackoff: time.Millisecond})
		require.NoError(b, err)
		calls := 0
		op := opexec.Operation{Key: opexec.Key{Volume: "v"}, Func: func(context.Context) error {
			calls++
			if calls%period == 0 {
				return errors.New("no")
			}
			return nil
		}}
		return func() { together(n, func() { _ = e.Do(b.Context(), op) }) }
	}
}

// blocked starts a call, and returns a func that cancels it and waits for its end.
func blocked(b *testing.B, call func(context.Context)) (cancelAndWait func()) {
	ctx, cancel := context.WithCancel(b.Context())
	began, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		close(began)
		call(ctx)
	}()
	<-began
	return func() {
		cancel()
		<-ended
	}
}

func inTurn(steps []func()) func() {
	return func() {
		for _, step := range steps {
			step()
		}
	}
}

func waitTimeouts(b *testing.B, n int) func() {
	e := newExecutor(b)
	var cancels []func()
	for i := range n {
		_, err := e.TryLock(opexec.Key{Volume: strconv.Itoa(i)}, "attach")
		require.NoError(b, err)
		cancels = append(cancels, blocked(b, func(ctx context.Context) { _ = e.Wait(ctx) }))
	}
	return inTurn(cancels)
}

// cancelMixedKeys lines up volume-wide callers, and as many behind them with a
// node each. The volume-wide ones give up first, from the newest.
func cancelMixedKeys(b *testing.B, n int) func() {
	e := newExecutor(b)
	_, err := e.TryLock(opexec.Key{Volume: "v"}, "resize")
	require.NoError(b, err)
	wait := func(node string) func() {
		op := opexec.Operation{Key: opexec.Key{Volume: "v", Node: node}, Func: func(context.Context) error { return nil }}
		return blocked(b, func(ctx context.Context) { _ = e.Do(ctx, op) })
	}
	cancels := make([]func(), n)
	for i := range n / 2 {
		cancels[n/2-1-i] = wait("")
	}
	for i := n / 2; i < n; i++ {
		cancels[i] = wait(strconv.Itoa(i))
	}
	return inTurn(cancels)
}

// cancelSameAttach has the requests for one attachment give up, oldest first.
func cancelSameAttach(b *testing.B, n int) func() {
	driver, err := attachtest.NewDriver[struct{}](attachtest.Config{Latency: time.Hour})
	require.NoError(b, err)
	a, err := attach.New(driver, attach.Config{})
	require.NoError(b, err)
	req := attach.Request[struct{}]{Volume: "v", Node: "n", Mode: attach.ReadWriteOnce}
	var cancels []func()
	for range n {
		cancels = append(cancels, blocked(b, func(ctx context.Context) { _, _ = a.Attach(ctx, req) }))
	}
	return inTurn(cancels)
}
