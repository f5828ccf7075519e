package attachtest_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/attach/attachtest"
)

func newDriver(t *testing.T, cfg attachtest.Config) *attachtest.Driver[struct{}] {
	t.Helper()
	d, err := attachtest.NewDriver[struct{}](cfg)
	require.NoError(t, err)
	return d
}

func on(node string) attach.Request[struct{}] {
	return attach.Request[struct{}]{Volume: "v", Node: node, Mode: attach.ReadOnlyMany}
}

func TestOverlapIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mock := clock.NewMock()
		d := newDriver(t, attachtest.Config{Latency: time.Second, Clock: mock})
		var wg sync.WaitGroup
		wg.Go(func() { _, _ = d.Attach(t.Context(), on("n1")) })
		wg.Go(func() { _ = d.Detach(t.Context(), on("n2")) })
		synctest.Wait()
		require.NoError(t, d.Err())
		wg.Go(func() { _ = d.Detach(t.Context(), on("n1")) })
		synctest.Wait()
		mock.Add(time.Second)
		wg.Wait()
		require.ErrorIs(t, d.Err(), attachtest.ErrOverlap)
		require.NotErrorIs(t, d.Err(), attachtest.ErrDoubleAttach)
		require.ErrorContains(t, d.Err(), `Detach of volume "v" on node "n1" overlapped`)
	})
}

func TestEffectOfEachFault(t *testing.T) {
	for faults, want := range map[attachtest.Faults]struct{ attaches, detaches, final bool }{
		{RefusalRate: 1}: {final: true}, {LostRequestRate: 1}: {}, {LostReplyRate: 1}: {attaches: true, detaches: true}, {HangRate: 1}: {attaches: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			d := newDriver(t, attachtest.Config{Faults: faults})
			_, err := d.Attach(ctx, on("n"))
			require.ErrorIs(t, err, attachtest.ErrInjected)
			require.Equal(t, want.final, errors.Is(err, attach.ErrFinal))
			require.Equal(t, want.attaches, len(d.Nodes("v")) == 1)
			d.Put("v", "n", attach.ReadOnlyMany)
			require.ErrorIs(t, d.Detach(ctx, on("n")), attachtest.ErrInjected)
			require.Equal(t, want.detaches, len(d.Nodes("v")) == 0)
		})
	}
}

func TestSeedReplaysInAnyOrder(t *testing.T) {
	run := func(seed uint64, order ...string) map[string][]bool {
		d := newDriver(t, attachtest.Config{Seed: seed, Faults: attachtest.Faults{LostReplyRate: 0.5}})
		failed := make(map[string][]bool)
		for range 30 {
			for _, node := range order {
				_, err := d.Attach(t.Context(), on(node))
				failed[node] = append(failed[node], err != nil)
			}
		}
		return failed
	}
	want := run(1, "a", "b", "c")
	require.Equal(t, want, run(1, "c", "a", "b"))
	require.NotEqual(t, want, run(2, "a", "b", "c"))
	require.NotEqual(t, want["a"], want["b"])
}

func TestBadFaults(t *testing.T) {
	for _, faults := range []attachtest.Faults{{HangRate: -1}, {HangRate: math.NaN()}, {HangRate: 0.6, RefusalRate: 0.6}} {
		_, err := attachtest.NewDriver[struct{}](attachtest.Config{Faults: faults})
		require.ErrorContains(t, err, "Config.Faults")
		require.Error(t, newDriver(t, attachtest.Config{}).SetFaults(faults))
	}
}

func ExampleDriver_Err() {
	driver, _ := attachtest.NewDriver[struct{}](attachtest.Config{})
	for _, node := range []string{"n1", "n2"} {
		_, _ = driver.Attach(context.Background(), attach.Request[struct{}]{Volume: "db", Node: node, Mode: attach.ReadWriteOnce})
	}
	fmt.Println(driver.Err())
	// Output:
	// attachtest: double attach: volume "db" was attached to node "n2" as ReadWriteOnce while on node "n1" as ReadWriteOnce
}

func TestSetFaultsEndsAHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDriver(t, attachtest.Config{Faults: attachtest.Faults{HangRate: 1}})
		time.AfterFunc(time.Hour, func() { _ = d.SetFaults(attachtest.Faults{}) })
		_, err := d.Attach(t.Context(), on("n1"))
		require.ErrorIs(t, err, attachtest.ErrInjected)
		require.Equal(t, []string{"n1"}, d.Nodes("v"))

		_, err = d.Attach(t.Context(), attach.Request[struct{}]{Volume: "v", Node: "n2", Mode: attach.ReadWriteOnce})
		require.NoError(t, err)
		require.ErrorIs(t, d.Err(), attachtest.ErrDoubleAttach)
	})
}
