package pleg

import (
	"errors"

	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/podcache"
)

var (
	// ErrRunning is returned by a Run that overlaps another.
	ErrRunning = errors.New("pleg: already running")
	// ErrNotLoaded is podcache's: nothing is known of a pod yet.
	ErrNotLoaded = podcache.ErrNotLoaded
	// ErrClosed is returned by Next once its subscription is closed.
	ErrClosed = errors.New("pleg: subscription closed")
	// ErrUnhealthy is in every error that Healthy returns.
	ErrUnhealthy = errors.New("pleg: unhealthy")
)

// PanicError is a panic or a runtime.Goexit in a Runtime. Its field Value is what
// was passed to panic, nil for Goexit, and Stack is the goroutine's stack.
type PanicError = guard.PanicError
