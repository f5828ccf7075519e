package requests

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/drain"
)

// A caller joins a drain and gives up, and a stream begins and ends, while others wait.
func BenchmarkBesideWaiters(b *testing.B) {
	for _, n := range []int{1_000, 10_000, 100_000} {
		b.Run(fmt.Sprint("n=", n), func(b *testing.B) {
			d, err := drain.New(drain.Config{QuietPeriod: time.Hour})
			require.NoError(b, err)
			var waiters sync.WaitGroup
			defer waiters.Wait()
			defer d.Reset()
			for range n {
				waiters.Go(func() { _ = d.Drain(context.Background()) })
			}
			require.Eventually(b, func() bool { return d.Snapshot().Waiters == n }, time.Minute, time.Millisecond)

			ended, cancel := context.WithCancel(b.Context())
			cancel()
			for b.Loop() {
				_ = d.Drain(ended)
				d.BeginLongLived()()
			}
		})
	}
}
