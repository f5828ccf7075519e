package staticpod

import (
	"bytes"
	"fmt"

	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/internal/disk"
)

// A kubelet starts a pod anew only when its UID changes, so the pod has the first content
// that had its UID. The store keeps a copy of that "started" manifest, to tell which
// edits by hand have run.

// noteStarted only logs a failure, since the install or the watch matters more.
func (s *Store) noteStarted() {
	if err := s.writeStarted(); err != nil {
		s.cfg.Logger.Warn("cannot keep the copy of the live manifest by which an edit by hand is judged", "err", err)
	}
}

// writeStarted copies the live manifest, unless its pod may have other content.
func (s *Store) writeStarted() error {
	live, data, err := s.readLive()
	if err != nil || live.UID == "" {
		return err
	}
	started, err := s.readStarted()
	if err != nil || bytes.Equal(started, data) {
		return err
	}
	if ok, err := s.podHasContent(live, data); !ok {
		return err
	}
	return disk.WriteFile(s.fs, s.layout.startedPath(), data)
}

func (s *Store) readStarted() ([]byte, error) {
	data, err := s.fs.ReadFile(s.layout.startedPath())
	return data, disk.IgnoreMissing(err)
}

// podHasContent reports whether a pod with the live manifest's UID was made from data.
func (s *Store) podHasContent(live startupmonitor.Live, data []byte) (bool, error) {
	if live.UID == "" {
		return true, nil // a kubelet makes a UID from the content
	}
	startedData, err := s.readStarted()
	if err != nil {
		return false, err
	}
	started, err := s.describe(startedData) // zero if there is no usable copy
	if err != nil {
		return false, err
	}
	if started.UID == live.UID {
		return s.same(startedData, data), nil
	}
	stored, err := s.readStored(live.Revision)
	if err != nil {
		return false, err
	}
	if stored == nil || s.same(stored, data) {
		return true, nil
	}
	// It is an edit. Only a copy of this very revision shows that the edit changed the UID.
	if started.UID == "" || started.Revision != live.Revision {
		return false, nil
	}
	meta, err := s.metadata(stored)
	return err == nil && meta.UID != live.UID, err
}

// checkRan fails if the pod that was watched may have had other content.
func (s *Store) checkRan(live startupmonitor.Live, data []byte) error {
	if ok, err := s.podHasContent(live, data); ok || err != nil {
		return err
	}
	s.cfg.Logger.Warn("not promoting a manifest that was edited with no new uid, as a kubelet may not have run it", "manifest", s.layout.LivePath())
	return fmt.Errorf("%s was edited with no new uid: %w", s.layout.LivePath(), startupmonitor.ErrSuperseded)
}
