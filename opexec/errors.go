package opexec

import (
	"errors"
	"fmt"
	"time"

	"github.com/podrig/podrig/internal/guard"
)

var (
	// ErrBusy says that other operations are in the way. It matches a
	// [*BusyError], and the refusal of an operation when a limit is reached.
	ErrBusy = errors.New("opexec: busy")
	// ErrBackoff matches a [*BackoffError].
	ErrBackoff = errors.New("opexec: backing off")
)

// PanicError is the result of an operation that panicked. Its fields are Value,
// what was passed to panic, and Stack.
type PanicError = guard.PanicError

// BusyError refuses an operation whose key conflicts with a pending one.
type BusyError struct {
	Key     Key // of the refused operation
	Name    string
	Blocker Status // the oldest operation in its way
}

func (e *BusyError) Error() string {
	return fmt.Sprintf("opexec: %s is blocked: %v", describe(e.Key, e.Name), e.Blocker)
}

// Is matches [ErrBusy].
func (e *BusyError) Is(target error) bool { return target == ErrBusy }

// BackoffError refuses an operation that failed a short while ago. It does not
// wrap that failure, which errors.Is would take for a new one.
type BackoffError struct {
	Key      Key
	Name     string
	Until    time.Time // when it may run again
	Failures int       // in a row
	Err      error     // the latest of them
}

func (e *BackoffError) Error() string {
	return fmt.Sprintf("opexec: %s is backing off until %s after failure %d: %v",
		describe(e.Key, e.Name), e.Until.Format(time.RFC3339Nano), e.Failures, e.Err)
}

// Is matches [ErrBackoff].
func (e *BackoffError) Is(target error) bool { return target == ErrBackoff }

func describe(key Key, name string) string { return fmt.Sprintf("%q (%v)", name, key) }
