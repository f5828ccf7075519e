// Package flock takes an exclusive lock on a file, which ends with the process.
package flock

import (
	"errors"
	"os"
)

// ErrHeld says that somebody else has the lock.
var ErrHeld = errors.New("the lock is held")

// Lock is a lock that has been taken.
type Lock struct{ file *os.File }

// Try takes the lock on path, which it creates, without waiting. Where there is no
// flock(2), the error wraps errors.ErrUnsupported.
func Try(path string) (*Lock, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := lock(file); err != nil {
		return nil, errors.Join(&os.PathError{Op: "flock", Path: path, Err: err}, file.Close())
	}
	return &Lock{file}, nil
}

// Close releases the lock.
func (l *Lock) Close() error {
	// Closing is not enough while a child between fork and exec shares the file.
	unlock(l.file)
	return l.file.Close()
}
