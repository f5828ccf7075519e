package disk

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/backoff"
	"github.com/podrig/podrig/internal/flock"
)

// Lock keeps out other goroutines and, if it has a file, other processes.
type Lock struct {
	path, dir string
	clock     clock.Clock
	held      chan struct{} // not a mutex, so that a wait can be cancelled; taken before the file
	waiting   atomic.Int32
}

// NewLock returns the lock of the store in dir: on the file at path, or on none if that is empty.
func NewLock(path, dir string, clock clock.Clock) *Lock {
	return &Lock{path: path, dir: dir, clock: clock, held: make(chan struct{}, 1)}
}

// Waiting counts the calls of Acquire that do not have the lock yet.
func (l *Lock) Waiting() int { return int(l.waiting.Load()) }

// Acquire waits for the lock until ctx ends.
func (l *Lock) Acquire(ctx context.Context) (unlock func(), err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	l.waiting.Add(1)
	defer l.waiting.Add(-1)
	select {
	case l.held <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if l.path == "" {
		return func() { <-l.held }, nil
	}
	file, err := l.lockFile(ctx)
	if errors.Is(err, syscall.EROFS) && filepath.Dir(l.path) == l.dir { // the store can only be read from here
		return func() { <-l.held }, nil
	}
	if err != nil {
		<-l.held
		return nil, err
	}
	return func() {
		_ = file.Close() // nothing was written to it
		<-l.held
	}, nil
}

// lockFile polls. A blocking flock could not be cancelled, and would stop the
// clock of testing/synctest.
func (l *Lock) lockFile(ctx context.Context) (*flock.Lock, error) {
	if err := os.MkdirAll(filepath.Dir(l.path), 0o755); err != nil {
		return nil, err
	}
	retry := backoff.Policy{Initial: time.Millisecond, Max: 100 * time.Millisecond, NoJitter: true}
	for tries := 1; ; tries++ {
		file, err := flock.Try(l.path)
		if !errors.Is(err, flock.ErrHeld) {
			return file, err
		}
		if err := alarm.Sleep(ctx, l.clock, l.clock.Now().Add(retry.Delay(tries))); err != nil {
			return nil, fmt.Errorf("%s: %w", l.path, err)
		}
	}
}
