//go:build unix

package process_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/contrib/process"
	"github.com/podrig/podrig/pleg"
)

// BenchmarkStopPods shows how the cost for one pod grows with the pods that stop with it.
func BenchmarkStopPods(b *testing.B) {
	for _, pods := range []int{100, 1000} {
		b.Run(fmt.Sprint(pods), func(b *testing.B) {
			r, err := process.Open(b.Context(), b.TempDir(), process.Config{})
			require.NoError(b, err)
			defer r.Close()
			forAll := func(do func(pleg.PodID) error) {
				var group errgroup.Group
				for i := range pods {
					group.Go(func() error { return do(pleg.PodID(fmt.Sprint(i))) })
				}
				require.NoError(b, group.Wait())
			}
			for b.Loop() {
				b.StopTimer()
				forAll(func(pod pleg.PodID) error {
					_, err := r.Start(b.Context(), pod, process.Container{Name: "main", Command: []string{"sleep", "600"}})
					return err
				})
				time.Sleep(time.Second) // for the last of them to get past their exec
				b.StartTimer()
				forAll(func(pod pleg.PodID) error { return r.StopPod(b.Context(), pod, time.Minute) })
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*pods), "µs/pod")
		})
	}
}
