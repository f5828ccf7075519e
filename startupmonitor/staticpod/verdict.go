package staticpod

import (
	"context"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/podrig/podrig/startupmonitor"
)

// Promote points the last-known-good link at the watched revision, and records
// that verdict if it can. If the live manifest was edited by hand, it takes the
// place of the stored one, which has proved nothing; a copy of that is kept.
func (s *Store) Promote(ctx context.Context, watched startupmonitor.Live) error {
	return s.locked(ctx, "promote", func() error {
		live, data, err := s.readLive()
		if err != nil {
			return err
		}
		if live != watched || live.Install == "" {
			return startupmonitor.ErrSuperseded
		}
		if err := s.store(live.Revision, data); err != nil {
			return err
		}
		if err := s.recordPromotion(live); err != nil { // the link matters more
			s.cfg.Logger.Warn("cannot record a promotion", "err", err)
		}
		target := filepath.Join(filepath.Base(s.layout.revisionDir(live.Revision)), s.layout.manifestName())
		return s.replace(s.layout.linkPath(), func(temp string) error { return s.fs.Symlink(target, temp) })
	})
}

// recordPromotion makes up for a save that failed. Without it, the next monitor
// would watch the install again, and could fail it once the link had moved.
func (s *Store) recordPromotion(live startupmonitor.Live) error {
	all, err := s.readState()
	record := all[live.Revision]
	if err != nil || record.Install == live.Install && record.Verdict == startupmonitor.OutcomePromoted {
		return err
	}
	if record.Install != live.Install {
		record = startupmonitor.Record{Attempts: record.Attempts, Refused: record.Refused, Install: live.Install}
	}
	record.Verdict, record.Failed, record.Reason, record.Message = startupmonitor.OutcomePromoted, false, "", ""
	all[live.Revision] = record
	return s.writeState(all)
}

// FallbackTarget returns the last known good revision. If the link is missing or
// leads to no usable manifest, it returns the newest earlier revision that is not
// known to have failed. So it does if the link leads to this same revision, but
// then one that was promoted comes before any that was not.
func (s *Store) FallbackTarget(ctx context.Context, revision int) (target int, err error) {
	err = s.locked(ctx, "find a fallback", func() (err error) {
		target, _, err = s.findFallback(revision)
		return err
	})
	return target, err
}

// FallBack makes the fallback target live, with a new UID and the fallback
// annotations. It does not move the link: the target has proved nothing.
func (s *Store) FallBack(ctx context.Context, watched startupmonitor.Live, reason, message string) (live startupmonitor.Live, err error) {
	err = s.locked(ctx, "fall back", func() error {
		old, oldData, err := s.readLive()
		if err != nil {
			return err
		}
		if old != watched && old.Install != "" {
			return startupmonitor.ErrSuperseded
		}
		target, manifest, err := s.findFallback(watched.Revision)
		if err != nil {
			return err
		}
		if err := s.preserve(old, oldData); err != nil { // a running pod matters more
			s.cfg.Logger.Warn("cannot keep a copy of the failed manifest", "err", err)
		}
		live, err = s.writeLive(manifest, target, map[string]string{
			FallbackForAnnotation:     strconv.Itoa(watched.Revision),
			FallbackReasonAnnotation:  reason,
			FallbackMessageAnnotation: message,
		})
		return err
	})
	return live, err
}

func (s *Store) findFallback(failed int) (int, []byte, error) {
	good, err := s.readLink()
	if err != nil {
		return 0, nil, err
	}
	if good != noRevision && good != failed {
		if manifest, err := s.readStored(good); manifest != nil || err != nil {
			return good, manifest, err
		}
	}
	revisions, err := s.listRevisions()
	if err != nil {
		return 0, nil, err
	}
	all, err := s.readState()
	if err != nil {
		s.cfg.Logger.Warn("choosing a fallback without the record of failures", "err", err)
	}
	slices.Reverse(revisions)
	if good == failed {
		proven := slices.DeleteFunc(slices.Clone(revisions), func(revision int) bool {
			return all[revision].Verdict != startupmonitor.OutcomePromoted
		})
		revisions = append(proven, revisions...)
	}
	for _, revision := range revisions {
		if revision >= failed || all[revision].Failed {
			continue
		}
		if manifest, err := s.readStored(revision); manifest != nil || err != nil {
			return revision, manifest, err
		}
	}
	return 0, nil, startupmonitor.ErrNoFallback
}

// RemoveMonitor removes the monitor's own manifest, if there is one.
func (s *Store) RemoveMonitor(ctx context.Context, live startupmonitor.Live) error {
	return s.locked(ctx, "remove the monitor's manifest", func() error {
		if err := s.checkLive(live); err != nil {
			return err
		}
		// A fallback that was cut off before its sync must not outlast its monitor.
		if err := s.fs.Sync(s.layout.ManifestsDir); err != nil {
			return ignoreMissing(err)
		}
		if err := s.fs.RemoveAll(s.layout.MonitorPath()); err != nil {
			return err
		}
		return s.fs.Sync(s.layout.ManifestsDir)
	})
}
