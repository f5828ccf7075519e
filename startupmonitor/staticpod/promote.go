package staticpod

import (
	"context"
	"path/filepath"

	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/internal/disk"
	"github.com/podrig/podrig/startupmonitor/internal/state"
)

// Promote points the last-known-good link at the watched revision, and records
// that verdict if it can.
//
// A live manifest that was edited by hand is promoted only if the edit also changed
// or removed its UID, since a kubelet may never run one that did not. It then takes
// the place of the stored one, of which a copy is kept. Otherwise nothing changes, and
// the error is [startupmonitor.ErrSuperseded]: install the edit to have it run.
func (s *Store) Promote(ctx context.Context, watched startupmonitor.Live) error {
	return s.locked(ctx, "promote", func() error {
		live, data, err := s.readLive()
		if err != nil {
			return err
		}
		if live != watched || live.Install == "" {
			return startupmonitor.ErrSuperseded
		}
		if err := s.checkRan(live, data); err != nil {
			return err
		}
		if err := s.store(live.Revision, data); err != nil {
			return err
		}
		s.state.RecordPromotion(live)
		target := filepath.Join(filepath.Base(s.layout.revisionDir(live.Revision)), s.layout.manifestName())
		return disk.WriteLink(s.fs, target, s.layout.linkPath())
	})
}

// RemoveMonitor removes the monitor's own manifest, if there is one, and the
// prepared fallback.
func (s *Store) RemoveMonitor(ctx context.Context, live startupmonitor.Live) error {
	return s.locked(ctx, "remove the monitor's manifest", func() error {
		now, _, err := s.readLive()
		if err != nil {
			return err
		}
		if now.Install != live.Install {
			return startupmonitor.ErrSuperseded
		}
		// A fallback that was cut off before its sync must not outlast its monitor.
		if err := s.fs.Sync(s.layout.ManifestsDir); err != nil {
			return disk.IgnoreMissing(err)
		}
		s.removePrepared(state.NoRevision)
		if err := s.fs.RemoveAll(s.layout.MonitorPath()); err != nil {
			return err
		}
		return s.fs.Sync(s.layout.ManifestsDir)
	})
}
