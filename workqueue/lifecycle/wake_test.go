package lifecycle_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/workqueue/lifecycle"
)

func TestWakeAllSyncsEachKeyOnceMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var syncs [3]atomic.Int32
		w, _ := start(t, config{}, func(_ context.Context, _ lifecycle.Phase, c call) (result, error) {
			syncs[c.Key].Add(1)
			return result{}, nil
		})
		for key := range syncs {
			w.Update(key, 0)
		}
		synctest.Wait()
		w.WakeAll()
		synctest.Wait()
		for key := range syncs {
			require.EqualValues(t, 2, syncs[key].Load())
		}
	})
}
