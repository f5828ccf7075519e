package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/podrig/podrig/internal/guard"
)

// Handler does the work of each phase. Its context is cancelled when the call
// is overtaken, with [ErrSuperseded] as the cause, or when Run's context ends.
// Whatever a cancelled call returns is ignored, nil too, so each method has to
// be safe to repeat.
type Handler[K comparable, V any] interface {
	// Sync brings the key into line with its value. To restart something after a
	// delay, return [Result.After] until it is due; package pleg/restart says when.
	// The backoff after an error is no such delay, since a Wake cuts it short.
	Sync(ctx context.Context, call Call[K, V]) (Result, error)
	// Terminating stops what runs for the key: gracefully until call.Deadline,
	// and then by force. It returns nil once nothing runs.
	//
	// If the deadline moves earlier, the call is cancelled and made again. Signal a
	// process only once across those calls: many take a second SIGTERM as an order
	// to quit at once.
	Terminating(ctx context.Context, call Call[K, V]) error
	// Terminated cleans up. When it returns nil, the key has ended.
	Terminated(ctx context.Context, call Call[K, V]) error
}

// Call is what a [Handler] is told.
type Call[K comparable, V any] struct {
	Key   K
	Value V
	// HasValue is false, and Value is zero, for a key that is known only from
	// [Workers.Terminate].
	HasValue bool
	// Synced says whether Sync has been called since the key last started.
	Synced bool
	// Since is when the key's previous call ended. For the first call it is when
	// the key was admitted or its predecessor ended. A status read after Since
	// shows all that those calls did, so it is the time for podcache's GetNewerThan.
	Since time.Time
	// Deadline is when the grace period ends. It is zero in Sync. The context does
	// not end then, so that the handler can still kill.
	Deadline time.Time
	// Cause is why the key is terminating: [ErrDeleted], [ErrEvicted], [ErrShutdown],
	// [ErrFinished] or the caller's own. The first cause stays, whatever later
	// shortens the deadline. It is nil in Sync.
	Cause error
	// Failures counts the calls of this phase that have failed in a row.
	Failures int
}

// Result is what a Sync asks for next. Its zero value waits for an update, a
// wake or the resync. It is ignored beside an error.
type Result struct {
	// Again asks for another Sync at once, as after one step of several. Every
	// hundredth in a row waits for a backoff, so that a fault cannot spin.
	Again bool
	// After, unless zero, asks for another Sync no later than that from now. A
	// negative one, as time.Until gives for a moment just past, is due at once.
	After time.Duration
	// Finished says that the key has finished by itself, and goes on to
	// terminating, whatever Again and After say. An Update that came during the
	// call overrules it, and the new value is synced. An ended key is forgotten, so
	// a later Update starts it anew.
	Finished bool
	// Grace is the grace period that goes with Finished.
	Grace time.Duration
	// Cause is the [Call.Cause] that goes with Finished. Default: [ErrFinished].
	Cause error
}

func (r Result) again() bool { return r.Again || r.After < 0 }

// The causes of termination that this package gives.
var (
	// ErrDeleted is for a key that is no longer wanted: Terminate, TerminateWith and Replace.
	ErrDeleted = errors.New("lifecycle: deleted")
	// ErrEvicted is for a key that has to make way: Stop.
	ErrEvicted = errors.New("lifecycle: evicted")
	// ErrShutdown is for a key that Shutdown ends.
	ErrShutdown = errors.New("lifecycle: shutting down")
	// ErrFinished is for a key whose Sync returned [Result.Finished].
	ErrFinished = errors.New("lifecycle: finished")
)

// Phase is where a key stands.
type Phase string

// The phases, in the order in which a key goes through them.
const (
	PhaseWaiting     Phase = "waiting" // for its exclusive name
	PhaseSyncing     Phase = "syncing"
	PhaseTerminating Phase = "terminating"
	PhaseTerminated  Phase = "terminated" // stopped, and being cleaned up
	PhaseAbsent      Phase = "absent"     // ended, or never known
)

// PanicError is a panic in a [Handler]. Its field Value is
// what was passed to panic, and Stack is the goroutine's stack.
type PanicError = guard.PanicError
