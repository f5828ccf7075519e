package podcache

import (
	"errors"

	"github.com/podrig/podrig/internal/guard"
)

var (
	// ErrNotFound means that a key is confirmed absent.
	ErrNotFound = errors.New("podcache: not found")
	// ErrNotLoaded means that a key has no value yet, and is not confirmed absent.
	ErrNotLoaded = errors.New("podcache: not loaded yet")
	// ErrRunning is returned by a Run that overlaps another.
	ErrRunning = errors.New("podcache: already running")
)

// PanicError is a panic or a runtime.Goexit in a Source. Its field Value is what
// was passed to panic, nil for Goexit, and Stack is the goroutine's stack.
type PanicError = guard.PanicError
