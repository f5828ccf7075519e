package staticpod

import (
	"bytes"

	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/internal/disk"
)

// store makes sure that a revision is durably stored as this manifest, and keeps
// a copy of any other content that is in its place.
func (s *Store) store(revision int, manifest []byte) error {
	dir, path := s.dir.Folder(revision), s.dir.ContentPath(revision)
	if err := disk.MkdirAll(s.dir.FS, dir); err != nil {
		return err
	}
	old, err := s.dir.FS.ReadFile(path)
	if disk.IgnoreMissing(err) != nil {
		return err
	}
	if bytes.Equal(old, manifest) {
		return s.dir.FS.Sync(dir)
	}
	if !s.same(old, manifest) {
		if err := s.keepCopy(path, old); err != nil {
			return err
		}
	}
	return disk.WriteFile(s.dir.FS, path, manifest)
}

// adopt is preserve for an install, after which the live manifest may have to come back.
func (s *Store) adopt(live startupmonitor.Live, data []byte) error {
	good, err := s.dir.ReadGood()
	if err != nil {
		return err
	}
	switch {
	case len(data) > 0 && live.Install == "":
		// A kubelet accepts more than a codec may. But the manifest may also be torn, so
		// it becomes revision 0 only if that holds no readable one.
		live.Install = disk.Digest(data)
	case live.Install != "" && live.Revision == 0 && live.FallbackFor == 0 && good != 0:
		return s.store(0, data) // it is newer than whatever was adopted before
	}
	return s.preserve(live, data)
}

// preserve sees to it that replacing the live manifest loses nothing.
func (s *Store) preserve(live startupmonitor.Live, data []byte) error {
	if live.Install != "" {
		stored, err := s.readStored(live.Revision)
		if err != nil {
			return err
		}
		if stored == nil {
			return s.store(live.Revision, data)
		}
		if s.same(stored, data) {
			return s.store(live.Revision, stored) // a run that was cut off may not have synced it
		}
	}
	return s.keepCopy(s.layout.LivePath(), data)
}

func (s *Store) keepCopy(of string, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	if err := disk.MkdirAll(s.dir.FS, s.layout.ResourceDir); err != nil {
		return err
	}
	path := s.layout.resource("-pod.yaml.replaced-" + disk.Digest(data))
	s.cfg.Logger.Warn("keeping a copy of a manifest that no revision will hold", "path", of, "copy", path)
	return disk.WriteFile(s.dir.FS, path, data)
}
