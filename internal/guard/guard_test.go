package guard_test

import (
	"bytes"
	"io"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/guard"
)

func TestCallReturnsAPanic(t *testing.T) {
	require.NoError(t, guard.Call(func() error { return nil }))
	require.Equal(t, io.EOF, guard.Call(func() error { return io.EOF }))

	var panicked *guard.PanicError
	err := guard.Call(func() error { panic(io.EOF) })
	require.ErrorAs(t, err, &panicked)
	require.ErrorIs(t, err, io.EOF)
	require.Contains(t, string(panicked.Stack), "TestCallReturnsAPanic")
}

func TestAFailedHookIsLogged(t *testing.T) {
	var log bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&log, nil))

	guard.Hook(logger, "OnFine", func() {})
	require.Empty(t, log.String())

	guard.Hook(logger, "OnPanic", func() { panic("broken") })
	require.Contains(t, log.String(), "hook=OnPanic")
}
