package staticpod

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/backoff"
)

// locked runs f under the installer's lock, and names op in any error.
func (s *Store) locked(ctx context.Context, op string, f func() error) error {
	s.waiting.Add(1)
	unlock, err := s.lock(ctx)
	s.waiting.Add(-1)
	if err != nil {
		return fmt.Errorf("staticpod: %s: waiting for the installer's lock: %w", op, err)
	}
	defer s.reportDamage()
	defer unlock()
	if err := f(); err != nil {
		return fmt.Errorf("staticpod: %s: %w", op, err)
	}
	return nil
}

func (s *Store) lock(ctx context.Context) (unlock func(), err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s.layout.LockFile == "" {
		return func() { <-s.turn }, nil
	}
	file, err := s.lockFile(ctx)
	if err != nil {
		<-s.turn
		return nil, err
	}
	return func() {
		unlockFile(file)
		file.Close()
		<-s.turn
	}, nil
}

// lockFile polls. A blocking flock could not be cancelled, and would stop the
// clock of testing/synctest.
func (s *Store) lockFile(ctx context.Context) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(s.layout.LockFile), 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(s.layout.LockFile, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	retry := backoff.Policy{Initial: time.Millisecond, Max: 100 * time.Millisecond, NoJitter: true}
	for tries := 1; ; tries++ {
		got, err := tryLockFile(file)
		if got {
			return file, nil
		}
		if err == nil {
			err = alarm.Sleep(ctx, s.cfg.Clock, s.cfg.Clock.Now().Add(retry.Delay(tries)))
		}
		if err != nil {
			file.Close()
			return nil, fmt.Errorf("%s: %w", s.layout.LockFile, err)
		}
	}
}
