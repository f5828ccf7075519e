// Package guard calls user code, which may return, panic or end its goroutine.
//
// The methods of an error are user code too: a nil *MyError that was returned
// as an error panics in errors.Is. So an error that leaves this package has been
// checked, and is safe to print and to unwrap.
package guard

import (
	"errors"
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
	if err, ok := e.Value.(error); ok && tryMethods(err) == nil {
		return err
	}
	return nil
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
	err = CheckError(f())
	returned = true
}

// Call runs f in a goroutine of its own and waits for it, so that the caller
// survives a runtime.Goexit too.
func Call(f func() error) error {
	result := make(chan error, 1)
	go Run(f, func(err error) { result <- err })
	return <-result
}

// CheckError returns err, or a *PanicError if one of its methods panics. Run and
// Call do this themselves; it is for user code that is called directly.
func CheckError(err error) error {
	if err == nil {
		return nil
	}
	if panicked := tryMethods(err); panicked != nil {
		return panicked
	}
	return err
}

// unmatched is in no error's tree, so a search for it visits the whole tree.
type unmatched struct{}

func (unmatched) Error() string { return "unmatched" }

// tryMethods calls Error, and each Is, As and Unwrap in the tree of err.
func tryMethods(err error) (panicked *PanicError) {
	defer func() {
		if value := recover(); value != nil {
			panicked = &PanicError{Value: value, Stack: debug.Stack()}
		}
	}()
	_ = err.Error()
	_ = errors.Is(err, unmatched{})
	_ = errors.As(err, new(unmatched))
	return nil
}
