package guard

import "log/slog"

// Hook calls a hook and waits for it. A hook only watches, so a panic or a
// runtime.Goexit in it is logged and goes no further. The name is that of the
// hook's field, such as "OnFinish".
func Hook(logger *slog.Logger, name string, hook func()) {
	err := Call(func() error {
		hook()
		return nil
	})
	logFailure(logger, name, err)
}

// InlineHook is Hook for paths where a goroutine would cost more than the work
// itself. A runtime.Goexit then ends the calling goroutine, so the caller must
// have nothing left to do but what it has deferred.
func InlineHook(logger *slog.Logger, name string, hook func()) {
	Run(func() error {
		hook()
		return nil
	}, func(err error) { logFailure(logger, name, err) })
}

func logFailure(logger *slog.Logger, name string, err error) {
	if err != nil {
		logger.Error("a hook failed", "hook", name, "error", err)
	}
}
