package linkstore

import (
	"context"
	"crypto/rand"
	"path/filepath"
	"strings"

	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/startupmonitor"
)

// maxText limits the reason and the message that a fallback keeps.
const maxText = 4096

// Promote makes the watched revision the last known good one, and records that
// verdict if it can. A revision is not promoted before it has been activated.
func (s *Store) Promote(ctx context.Context, watched startupmonitor.Live) error {
	return s.locked(ctx, "promote", func(live startupmonitor.Live) error {
		if live != watched || live.Install == "" || live.Install == unmanaged {
			return startupmonitor.ErrSuperseded
		}
		if err := s.finishSwitch(ctx, live); err != nil {
			return err
		}
		return s.dir.Promote(live)
	})
}

// FallbackTarget returns the last known good revision. If there is none, or its
// content is gone, it returns the newest earlier revision that is not known to have
// failed. So it does for the last known good revision itself, but then one that was
// promoted comes before any that was not.
func (s *Store) FallbackTarget(ctx context.Context, revision int) (int, error) {
	return s.dir.FallbackTarget(ctx, revision)
}

// FallBack switches the link to the fallback target, and activates that. If a fallback
// for the watched revision is live already, it only sees to the activation.
//
// If it cannot write, as on a full disk, the fallback's reason is "Unrecorded".
func (s *Store) FallBack(ctx context.Context, watched startupmonitor.Live, reason, message string) (now startupmonitor.Live, err error) {
	err = s.locked(ctx, "fall back", func(live startupmonitor.Live) (err error) {
		switch {
		case live.FallbackFor != 0 && live.FallbackFor == watched.Revision:
			now = live
			return s.finishSwitch(ctx, live)
		case live != watched && live.Install != "":
			return startupmonitor.ErrSuperseded
		}
		now, err = s.fallBack(ctx, startupmonitor.Live{Revision: watched.Revision, Install: live.Install}, reason, message)
		return err
	})
	return now, err
}

// fallBack replaces an install, whose ID is empty if the link leads nowhere.
func (s *Store) fallBack(ctx context.Context, failed startupmonitor.Live, reason, message string) (startupmonitor.Live, error) {
	next, err := s.findFallback(failed.Revision)
	if err != nil {
		return startupmonitor.Live{}, err
	}
	// JSON would change text that is not UTF-8, and Live has to read back equal.
	next.Reason = strings.ToValidUTF8(bounded.Text(reason, maxText), "")
	next.Message = strings.ToValidUTF8(bounded.Text(message, maxText), "")

	if prepared := s.readPrepared(fallbackID(failed.Install)); prepared.ID != "" && prepared.Revision == next.Revision {
		next.ID = prepared.ID
		if err := writeJSON(s.dir.FS, filepath.Join(s.layout.installDir(next.ID), installName), next); err != nil {
			s.cfg.Logger.Warn("cannot record the reason for a fallback", "err", err)
		}
	} else {
		next.ID = rand.Text()
		if err := s.prepare(next); err != nil {
			return startupmonitor.Live{}, err
		}
	}
	if err := s.switchTo(next.ID); err != nil {
		return startupmonitor.Live{}, err
	}
	live, err := s.readLive()
	if err != nil {
		return startupmonitor.Live{}, err
	}
	return live, s.finishSwitch(ctx, live)
}

// findFallback returns the install that would replace a revision, with no ID or reason yet.
func (s *Store) findFallback(failed int) (installFile, error) {
	revision, err := s.dir.FindFallback(failed)
	if err != nil {
		return installFile{}, err
	}
	file, err := s.readRevision(revision)
	return installFile{Revision: revision, Version: file.Version, FallbackFor: failed}, err
}

// RemoveMonitor ends a watch. The store has no monitor's manifest, so it only removes
// the prepared fallback, and makes sure that a fallback has been activated.
func (s *Store) RemoveMonitor(ctx context.Context, want startupmonitor.Live) error {
	return s.locked(ctx, "end the watch", func(live startupmonitor.Live) error {
		if live != want {
			return startupmonitor.ErrSuperseded
		}
		if live.FallbackFor != 0 {
			return s.finishSwitch(ctx, live)
		}
		if pending, err := s.activationPending(live); pending || err != nil {
			return err // the link may not be durable yet, so the install before it has to stay
		}
		s.removeInstalls(live.Install)
		return nil
	})
}
