package staticpod

import (
	"context"
	"errors"
	"fmt"

	"github.com/podrig/podrig/startupmonitor"
)

type records map[int]startupmonitor.Record

type damage struct {
	path  string
	cause error
}

// Record returns a revision's record, or the zero Record.
func (s *Store) Record(ctx context.Context, revision int) (record startupmonitor.Record, err error) {
	err = s.locked(ctx, "read the state", func() error {
		all, err := s.readState()
		record = all[revision]
		return err
	})
	return record, err
}

// SetRecord stores a revision's record.
func (s *Store) SetRecord(ctx context.Context, revision int, record startupmonitor.Record) error {
	return s.locked(ctx, "save the state", func() error {
		all, err := s.readState()
		if err != nil {
			return err
		}
		all[revision] = record
		return s.writeState(all)
	})
}

// Clear lifts a revision's refusal and gives it a new budget of attempts. It is
// still known to have failed. Clearing a revision with no record does nothing.
func (s *Store) Clear(ctx context.Context, revision int) error {
	return s.locked(ctx, "clear", func() error {
		all, err := s.readState()
		record, ok := all[revision]
		if !ok {
			return err
		}
		record.Attempts, record.Refused = 0, false
		all[revision] = record
		return s.writeState(all)
	})
}

// readState sets a damaged file aside, and then finds no records.
func (s *Store) readState() (records, error) {
	path := s.layout.statePath()
	data, err := s.fs.ReadFile(path)
	if err != nil {
		return records{}, ignoreMissing(err)
	}
	all, cause := decodeState(data)
	if cause == nil {
		return all, nil
	}
	if errors.Is(cause, startupmonitor.ErrNewerState) {
		return nil, fmt.Errorf("%s: %w", path, cause)
	}
	aside := path + ".damaged-" + digest(data)
	if err := s.fs.Rename(path, aside); err != nil {
		return nil, fmt.Errorf("%s is damaged (%w) and cannot be set aside: %w", path, cause, err)
	}
	s.damage.Store(&damage{aside, cause})
	return records{}, nil
}

func (s *Store) writeState(all records) error {
	data, err := encodeState(all)
	if err != nil {
		return err
	}
	err = s.writeFile(s.layout.statePath(), data)
	if err != nil && ignoreMissing(err) == nil {
		if err = s.mkdirAll(s.layout.ResourceDir); err == nil {
			err = s.writeFile(s.layout.statePath(), data)
		}
	}
	return err
}

func (s *Store) reportDamage() {
	found := s.damage.Swap(nil)
	if found == nil {
		return
	}
	s.cfg.Logger.Warn("set a damaged state file aside", "path", found.path, "err", found.cause)
	if s.cfg.Hooks.OnDamagedState != nil {
		s.cfg.Hooks.OnDamagedState(found.path, found.cause)
	}
}
