// Package guard calls user code, which may return, panic or end its goroutine.
package guard

import (
	"fmt"
	"runtime/debug"
)

// PanicError is a panic, or a runtime.Goexit, in user code.
type PanicError struct {
	Value any    // what was passed to panic; nil for runtime.Goexit
	Stack []byte // the goroutine's stack at that moment
}

func (e *PanicError) Error() string {
	if e.Value == nil {
		return fmt.Sprintf("runtime.Goexit was called\n%s", e.Stack)
	}
	return fmt.Sprintf("panic: %v\n%s", e.Value, e.Stack)
}

// Unwrap returns the panic's value if that is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// Run calls f and then done, however f ends: a panic or a runtime.Goexit
// reaches done as a *PanicError. A panic stops there. Nothing can stop a
// Goexit, so after one Run does not return; release everything in done.
func Run(f func() error, done func(error)) {
	var err error
	returned := false
	defer func() {
		if !returned {
			err = &PanicError{Value: recover(), Stack: debug.Stack()}
		}
		done(err)
	}()
	err = f()
	returned = true
}

// Call runs f in a goroutine of its own and waits for it, so that the caller
// survives a runtime.Goexit too.
func Call(f func() error) error {
	result := make(chan error, 1)
	go Run(f, func(err error) { result <- err })
	return <-result
}
