package guard_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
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

func TestAnErrorWhoseMethodsPanicIsReplaced(t *testing.T) {
	var broken *fs.PathError
	for name, f := range map[string]func() error{
		"returned": func() error { return broken },
		"wrapped":  func() error { return fmt.Errorf("load: %w", broken) },
		"panicked": func() error { panic(broken) },
	} {
		err := guard.Call(f)
		require.ErrorAs(t, err, new(*guard.PanicError), name)
		require.False(t, errors.Is(err, io.EOF), name)
		require.ErrorContains(t, err, "panic", name)
	}
}

func TestAFailedHookIsLogged(t *testing.T) {
	var log bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&log, nil))

	guard.Hook(logger, "OnFine", func() {})
	require.Empty(t, log.String())

	guard.Hook(logger, "OnExit", runtime.Goexit)
	require.Contains(t, log.String(), "hook=OnExit")
	guard.InlineHook(logger, "OnPanic", func() { panic("broken") })
	require.Contains(t, log.String(), "hook=OnPanic")
}
