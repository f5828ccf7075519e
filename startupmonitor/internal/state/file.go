package state

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/internal/disk"
)

type damage struct {
	path  string
	cause error
}

func (n Names) statePath() string { return filepath.Join(n.Dir, n.State) }

// Peek reads the records, and leaves a damaged file where it is. It needs no lock.
func (s *Store) Peek() (Records, error) {
	data, err := s.FS.ReadFile(s.statePath())
	if err != nil {
		return Records{}, disk.IgnoreMissing(err)
	}
	return decodeState(data)
}

// Read sets a damaged file aside, and then finds no records.
func (s *Store) Read() (Records, error) {
	path := s.statePath()
	data, err := s.FS.ReadFile(path)
	if err != nil {
		return Records{}, disk.IgnoreMissing(err)
	}
	all, cause := decodeState(data)
	if cause == nil {
		return all, nil
	}
	if errors.Is(cause, startupmonitor.ErrNewerState) {
		return nil, fmt.Errorf("%s: %w", path, cause)
	}
	aside := path + ".damaged-" + disk.Digest(data)
	if err := s.FS.Rename(path, aside); err != nil {
		return nil, fmt.Errorf("%s is damaged (%w) and cannot be set aside: %w", path, cause, err)
	}
	s.unreported.Store(&damage{aside, cause})
	return Records{}, nil
}

// reportDamage tells of a file that Read has set aside. It runs once the lock is free.
func (s *Store) reportDamage() {
	found := s.unreported.Swap(nil)
	if found == nil {
		return
	}
	s.Logger.Warn("set a damaged state file aside", "path", found.path, "err", found.cause)
	if s.OnDamaged != nil {
		guard.Hook(s.Logger, "OnDamagedState", func() { s.OnDamaged(found.path, found.cause) })
	}
}

// Write replaces the records.
func (s *Store) Write(all Records) error {
	data, err := encodeState(all)
	if err != nil {
		return err
	}
	err = disk.WriteFile(s.FS, s.statePath(), data)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := disk.MkdirAll(s.FS, s.Dir); err != nil {
		return err
	}
	return disk.WriteFile(s.FS, s.statePath(), data)
}

// Set replaces one record, and returns the one before.
func (s *Store) Set(revision int, record startupmonitor.Record) (old startupmonitor.Record, err error) {
	all, err := s.Read()
	if err != nil {
		return old, err
	}
	old = all[revision].Record
	all[revision] = Entry{Record: record}
	return old, s.Write(all)
}
