package staticpod

import (
	"context"

	"github.com/podrig/podrig/startupmonitor"
)

// Record returns a revision's record, or the zero Record.
func (s *Store) Record(ctx context.Context, revision int) (record startupmonitor.Record, err error) {
	err = s.locked(ctx, "read the state", func() error {
		all, err := s.state.Read()
		record = all[revision]
		return err
	})
	return record, err
}

// SetRecord stores a revision's record. When that begins an attempt at what someone
// else made live, it also keeps a copy of that and prepares the fallback, as [Store.Install]
// would have.
func (s *Store) SetRecord(ctx context.Context, revision int, record startupmonitor.Record) error {
	return s.locked(ctx, "save the state", func() error {
		old, err := s.state.Set(revision, record)
		if err != nil || record.Install == old.Install || record.Verdict != "" {
			return err
		}
		s.noteStarted()
		if _, err := s.fs.ReadFile(s.layout.preparedPath(revision)); err == nil {
			return nil
		}
		if err := s.prepareFallback(revision); err != nil {
			s.cfg.Logger.Warn("cannot prepare a fallback for a full disk", "err", err)
		}
		return nil
	})
}

// Clear lifts a revision's refusal and gives it a new budget of attempts. It is
// still known to have failed. Clearing a revision with no record does nothing.
func (s *Store) Clear(ctx context.Context, revision int) error {
	return s.locked(ctx, "clear", func() error { return s.state.Clear(revision) })
}
