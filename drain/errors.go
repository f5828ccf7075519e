package drain

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/podrig/podrig/internal/guard"
)

var (
	// ErrReset releases the callers of a drain that Reset has ended.
	ErrReset = errors.New("drain: reset before it was complete")
	// ErrTimeout is in an [IncompleteError] when Config.DrainTimeout or
	// Config.LongLivedTimeout ran out.
	ErrTimeout = errors.New("drain: timed out")
)

// IncompleteError says what was left when a call stopped waiting.
type IncompleteError struct {
	InFlight  int           // ordinary work
	LongLived int           // long-lived work, if the call waits for that
	QuietLeft time.Duration // the rest of the quiet period
	Err       error         // ErrTimeout, or the context's error
}

func (e *IncompleteError) Error() string {
	cause := strings.TrimPrefix(fmt.Sprint(e.Err), "drain: ")
	return fmt.Sprintf("drain: %s, with %s", cause, describeWork(e.InFlight, e.LongLived, e.QuietLeft))
}

func describeWork(inFlight, longLived int, quietLeft time.Duration) string {
	return fmt.Sprintf("%d in flight, %d long-lived and %v of the quiet period left", inFlight, longLived, quietLeft)
}

// Unwrap returns Err.
func (e *IncompleteError) Unwrap() error { return e.Err }

// PanicError is a panic in Config.HealthCheck or in a [Service]. Its fields are
// Value, what was passed to panic, and Stack.
type PanicError = guard.PanicError
