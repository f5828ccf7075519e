package staticpod

import (
	"context"
	"fmt"

	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/internal/disk"
	"github.com/podrig/podrig/startupmonitor/internal/state"
)

// Promote points the last-known-good link at the watched revision, and records
// that verdict if it can.
//
// A kubelet starts a pod anew only when its UID changes, so an edit by hand may never
// have run. An edited manifest that has a UID is therefore not promoted: the error is
// [startupmonitor.ErrSuperseded], and installing the edit has it run. One with no UID
// is promoted in place of the stored one, of which a copy is kept.
func (s *Store) Promote(ctx context.Context, watched startupmonitor.Live) error {
	return s.dir.Do(ctx, "promote", func() error {
		live, data, err := s.readLive()
		if err != nil {
			return err
		}
		if live != watched || live.Install == "" {
			return startupmonitor.ErrSuperseded
		}
		edited, err := s.editedUnderUID(live, data)
		if err != nil {
			return err
		}
		if edited {
			s.cfg.Logger.Warn("not promoting a manifest that was edited by hand, as a kubelet may not have run it; install the edit", "path", s.layout.LivePath())
			return fmt.Errorf("%s was edited by hand: %w", s.layout.LivePath(), startupmonitor.ErrSuperseded)
		}
		if err := s.store(live.Revision, data); err != nil {
			return err
		}
		return s.dir.Promote(live)
	})
}

// editedUnderUID reports whether the live manifest has a UID, and is not as its installer
// stored it. With no UID, a kubelet makes one from the content, so each edit runs.
func (s *Store) editedUnderUID(live startupmonitor.Live, data []byte) (bool, error) {
	stored, err := s.readStored(live.Revision)
	if stored == nil || live.UID == "" {
		return false, err
	}
	meta, err := s.codec.Metadata(stored)
	return !s.same(stored, data) || meta.UID != "" && meta.UID != live.UID, err
}

// RemoveMonitor removes the monitor's own manifest, if there is one, and the
// prepared fallback.
func (s *Store) RemoveMonitor(ctx context.Context, live startupmonitor.Live) error {
	return s.dir.Do(ctx, "remove the monitor's manifest", func() error {
		now, _, err := s.readLive()
		if err != nil {
			return err
		}
		if now.Install != live.Install {
			return startupmonitor.ErrSuperseded
		}
		// A fallback that was cut off before its sync must not outlast its monitor.
		if err := s.dir.FS.Sync(s.layout.ManifestsDir); err != nil {
			return disk.IgnoreMissing(err)
		}
		s.removePrepared(state.NoRevision)
		if err := s.dir.FS.RemoveAll(s.layout.MonitorPath()); err != nil {
			return err
		}
		return s.dir.FS.Sync(s.layout.ManifestsDir)
	})
}
