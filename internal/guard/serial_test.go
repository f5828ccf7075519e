package guard_test

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/guard"
)

func TestSerialAbandonsOneCallAndStartsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var serial guard.Serial[int]
		release := make(chan struct{})
		started := make(chan struct{}, 2)
		try := func() (int, error) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			return serial.Call(ctx, func(context.Context) (int, error) {
				started <- struct{}{}
				<-release
				return 7, nil
			})
		}

		_, err := try()
		require.Equal(t, context.DeadlineExceeded, err)
		_, err = try()
		require.ErrorIs(t, err, guard.ErrBusy)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Len(t, started, 1)
		require.True(t, serial.Running())

		close(release)
		for _, want := range []int{7, 0} {
			late, err := serial.Wait(t.Context())
			require.NoError(t, err)
			require.Equal(t, want, late)
		}
		require.False(t, serial.Running())

		value, err := try()
		require.NoError(t, err)
		require.Equal(t, 7, value)
	})
}

func TestSerialReturnsAFailureWithItsValue(t *testing.T) {
	var serial guard.Serial[int]
	value, err := serial.Call(t.Context(), func(context.Context) (int, error) { return 1, io.EOF })
	require.Equal(t, io.EOF, err)
	require.Equal(t, 1, value)

	_, err = serial.Call(t.Context(), func(context.Context) (int, error) { panic("broken") })
	require.ErrorAs(t, err, new(*guard.PanicError))
}
