package reconcile_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/attach/attachtest"
	"github.com/podrig/podrig/opexec/reconcile"
)

// ForceDetach comes before the reconciler's detach has reached the attacher, or
// just after. If that detach went ahead, its failure would bring the hold back.
func TestForceDetachRightAfterAReleaseEndsTheRetries(t *testing.T) {
	for range 20 {
		running(t, setup{}, func(w *world) {
			w.want("pod", exclusive("n1"))
			w.await("n1")
			w.setFaults(attachtest.Faults{LostRequestRate: 1})
			w.Release("pod")
			require.True(w.t, w.attacher.ForceDetach("v", "n1"))
			w.sleep(time.Hour)
			require.Equal(w.t, reconcile.Snapshot{Synced: true}, w.Snapshot())
		})
	}
}

// cancelCounter is a driver whose calls take a second, and that counts those that were cancelled.
type cancelCounter struct{ cancelled atomic.Int32 }

func (d *cancelCounter) Attach(ctx context.Context, req request) (attach.Metadata, error) {
	return nil, d.Detach(ctx, req)
}

func (d *cancelCounter) Detach(ctx context.Context, _ request) error {
	time.Sleep(time.Second)
	if ctx.Err() != nil {
		d.cancelled.Add(1)
	}
	return nil
}

func TestCallThatIsDroppedAsItReachesTheDriverIsNotCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		driver := new(cancelCounter)
		attacher, err := attach.New(driver, attach.Config{})
		require.NoError(t, err)
		r, err := reconcile.New(attacher, reconcile.Config{})
		require.NoError(t, err)
		go func() { _ = r.Run(t.Context()) }()
		synctest.Wait()

		var users sync.WaitGroup
		for i := range 2000 {
			name := fmt.Sprint(i)
			users.Go(func() {
				assert.NoError(t, r.Want(name, shared(name)))
				for range i % 50 { // varies how far the call has come
					attacher.Get("v", name)
				}
				r.Release(name)
			})
		}
		users.Wait()
		time.Sleep(time.Minute)
		require.Zero(t, driver.cancelled.Load())
		require.Zero(t, r.Snapshot())
	})
}

// An attacher is itself a driver.
func TestDetachPassesThroughAnInnerAttacher(t *testing.T) {
	bubble(t, setup{}, func(w *world) {
		outer, err := attach.New(w.attacher, attach.Config{})
		require.NoError(w.t, err)
		require.NoError(w.t, outer.Restore(attach.Attachment{Volume: "v", Node: "n1"}))
		w.Reconciler, err = reconcile.New(outer, reconcile.Config{})
		require.NoError(w.t, err)
		w.MarkSynced()
		w.run()
		w.sleep(time.Minute)
		w.requireCalls("0s detach n1")
	})
}
