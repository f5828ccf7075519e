// Package guard calls user code, and turns its panic into an error.
package guard

import (
	"fmt"
	"log/slog"
	"runtime/debug"
)

// PanicError is a panic in user code.
type PanicError struct {
	Value any    // what was passed to panic
	Stack []byte // the goroutine's stack at that moment
}

func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v\n%s", e.Value, e.Stack) }

// Unwrap returns the panic's value if that is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// Call returns f's error, or a *PanicError if it panics.
func Call(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &PanicError{Value: value, Stack: debug.Stack()}
		}
	}()
	return f()
}

// errExited keeps a call that never returned, as after t.FailNow, from passing for a success.
var errExited = &PanicError{Value: "the goroutine exited"}

// Run is Call with the result passed to done, which is deferred.
func Run(f func() error, done func(error)) {
	var err error = errExited
	defer func() { done(err) }()
	err = Call(f)
}

// Hook calls a hook. A hook only watches, so its panic is logged and goes no
// further. The name is that of the hook's field, such as "OnFinish".
func Hook(logger *slog.Logger, name string, hook func()) {
	err := Call(func() error {
		hook()
		return nil
	})
	if err != nil {
		logger.Error("a hook failed", "hook", name, "err", err)
	}
}
