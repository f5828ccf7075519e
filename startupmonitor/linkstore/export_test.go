package linkstore

import "github.com/podrig/podrig/startupmonitor/internal/disk"

// SetFileSystem lets the tests cut a store off between steps.
func (s *Store) SetFileSystem(files disk.FS) {
	s.dir.FS = files
	s.dir.Lock = disk.NewLock("", "", s.cfg.Clock)
}
