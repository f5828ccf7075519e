package linkstore

import "github.com/podrig/podrig/startupmonitor/internal/disk"

// SetFileSystem lets the tests cut a store off between steps.
func (s *Store) SetFileSystem(files disk.TreeFS) {
	s.fs = files
	s.state.FS = files
	s.lock = disk.NewLock("", s.cfg.Clock)
}
