package fault_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/fault"
)

func TestEachCallHasNumbersOfItsOwn(t *testing.T) {
	first := fault.Rand(1, 0, "a", "b").Uint64()
	require.Equal(t, first, fault.Rand(1, 0, "a", "b").Uint64())
	require.NotEqual(t, first, fault.Rand(2, 0, "a", "b").Uint64())
	require.NotEqual(t, first, fault.Rand(1, 1, "a", "b").Uint64())
	require.NotEqual(t, first, fault.Rand(1, 0, "a b").Uint64())
}

func TestHangBlocksUntilItIsReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hang := fault.NewHang()
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		require.ErrorIs(t, hang.Wait(ctx), context.DeadlineExceeded)

		hang.Release()
		hang.Release()
		require.NoError(t, hang.Wait(t.Context()))

		var none *fault.Hang
		require.NoError(t, none.Wait(t.Context()))
	})
}
