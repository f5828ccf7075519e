package guard_test

import (
	"io"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/guard"
)

func TestCallSurvivesEveryEnding(t *testing.T) {
	require.NoError(t, guard.Call(func() error { return nil }))
	require.Equal(t, io.EOF, guard.Call(func() error { return io.EOF }))

	var panicked *guard.PanicError
	err := guard.Call(func() error { panic(io.EOF) })
	require.ErrorAs(t, err, &panicked)
	require.ErrorIs(t, err, io.EOF)
	require.Contains(t, string(panicked.Stack), "TestCallSurvivesEveryEnding")

	err = guard.Call(func() error { runtime.Goexit(); return nil })
	require.ErrorAs(t, err, &panicked)
	require.ErrorContains(t, err, "Goexit")
}
