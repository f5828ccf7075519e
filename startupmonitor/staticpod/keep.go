package staticpod

import (
	"fmt"

	"github.com/podrig/podrig/startupmonitor"
)

// storeNew stores what is being installed. A revision's number is never reused
// for other content.
func (s *Store) storeNew(revision int, manifest []byte) error {
	stored, err := s.readStored(revision)
	if err != nil {
		return err
	}
	if stored != nil && !s.same(stored, manifest) {
		return fmt.Errorf("revision %d is already stored with other content", revision)
	}
	if manifest, err = s.stamp(manifest, revision, "", nil); err != nil {
		return err
	}
	return s.store(revision, manifest)
}

// store makes sure that a revision is durably stored as this manifest, and keeps
// a copy of anything else that is in its place.
func (s *Store) store(revision int, manifest []byte) error {
	dir, path := s.layout.revisionDir(revision), s.layout.storedPath(revision)
	if err := s.mkdirAll(dir); err != nil {
		return err
	}
	old, err := s.fs.ReadFile(path)
	if ignoreMissing(err) != nil {
		return err
	}
	if s.same(old, manifest) {
		return s.fs.Sync(dir)
	}
	if err := s.keepCopy(path, old); err != nil {
		return err
	}
	return s.writeFile(path, manifest)
}

// preserve sees to it that replacing the live manifest loses nothing.
func (s *Store) preserve(live startupmonitor.Live, data []byte) error {
	if live.Install != "" {
		stored, err := s.readStored(live.Revision)
		if err != nil {
			return err
		}
		if stored == nil || s.same(stored, data) {
			return s.store(live.Revision, data)
		}
	}
	return s.keepCopy(s.layout.LivePath(), data)
}

func (s *Store) keepCopy(of string, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	if err := s.mkdirAll(s.layout.ResourceDir); err != nil {
		return err
	}
	path := s.layout.resource("-pod.yaml.replaced-" + digest(data))
	s.cfg.Logger.Warn("keeping a copy of a manifest that no revision will hold", "manifest", of, "copy", path)
	return s.writeFile(path, data)
}
