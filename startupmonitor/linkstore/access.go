package linkstore

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/podrig/podrig/startupmonitor/internal/disk"
)

// restrict lets only those into a revision's folder who can reach the link. A file that
// all may read is often private by its folder, and its copy has to be so too.
func (s *Store) restrict(folder string) error {
	store := disk.Resolve(s.layout.Dir)
	access := disk.Access{Mode: fs.ModeDir | 0o755, UID: -1, GID: -1}
	private := false
	// The folders above the store guard it already.
	for dir := disk.Resolve(filepath.Dir(s.layout.Link)); !disk.Within(store, dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		gate, err := s.dir.FS.ReadAccess(dir)
		if errors.Is(err, fs.ErrNotExist) || err == nil && gate.Mode&0o011 == 0o011 && gate.ACL == "" {
			continue
		}
		if err != nil {
			return err
		}
		if !private {
			private = true
			access.UID, access.GID, access.ACL = gate.UID, gate.GID, gate.ACL
		}
		access.Mode &^= ^gate.Mode & 0o055
		if gate.GID != access.GID {
			access.Mode &^= 0o070 // one folder cannot ask for two groups
		}
	}
	return s.dir.FS.SetAccess(folder, access)
}

// restrictAll brings the stored revisions in line with the link's folders as they are now.
func (s *Store) restrictAll(revisions []int) error {
	for _, revision := range revisions {
		digest, err := s.storedDigest(revision)
		if err == nil && digest != "" {
			err = s.restrict(s.dir.Folder(revision))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
