package linkstore

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/podrig/podrig/internal/atomicfile"
	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/startupmonitor/internal/disk"
)

// revisionFile is revision.json.
type revisionFile struct {
	Digest  string `json:"digest"`
	Version string `json:"version,omitempty"`
}

// readRevision returns the zero value for one that cannot be made live.
func (s *Store) readRevision(revision int) (revisionFile, error) {
	dir := s.dir.Folder(revision)
	file, err := readJSON[revisionFile](s.dir.FS, filepath.Join(dir, revisionName))
	if err != nil || file.Digest == "" {
		return revisionFile{}, err
	}
	if _, err := s.dir.FS.Stat(filepath.Join(dir, contentName)); err != nil {
		return revisionFile{}, disk.IgnoreMissing(err)
	}
	return file, nil
}

func (s *Store) storedDigest(revision int) (string, error) {
	file, err := s.readRevision(revision)
	return file.Digest, err
}

// writeRevision stores a revision wholly or not at all. create makes its content.
func (s *Store) writeRevision(revision int, file revisionFile, create func(path string) error) error {
	if err := disk.MkdirAll(s.dir.FS, s.layout.Dir); err != nil {
		return err
	}
	disk.RemoveLeftovers(s.dir.FS, s.layout.Dir, "."+s.dir.Prefix)
	return atomicfile.Replace(s.dir.FS, s.dir.Folder(revision), func(temp string) error {
		if err := s.dir.FS.Mkdir(temp); err != nil {
			return err
		}
		if err := s.restrict(temp); err != nil {
			return err
		}
		if err := create(filepath.Join(temp, contentName)); err != nil {
			return err
		}
		return writeJSON(s.dir.FS, filepath.Join(temp, revisionName), file)
	})
}

// copyRevision stores a copy of source, which still has to have the file's digest.
func (s *Store) copyRevision(revision int, file revisionFile, source string) error {
	return s.writeRevision(revision, file, func(path string) error {
		copied, err := scan(s.dir.FS, source, path, source == s.layout.Link)
		if err == nil && copied.digest != file.Digest {
			return fmt.Errorf("%s changed while it was being copied", source)
		}
		return err
	})
}

// isBehindLink reports whether the link leads to a revision's content. Live does not
// name that revision if someone has pointed the link into the store by hand.
func (s *Store) isBehindLink(revision int) bool {
	linked, linkErr := s.dir.FS.Stat(s.layout.Link)
	content, err := s.dir.FS.Stat(s.dir.ContentPath(revision))
	return linkErr == nil && err == nil && os.SameFile(content, linked)
}

// readJSON returns the zero value for a file that is missing, damaged or too large.
func readJSON[T revisionFile | installFile](files disk.FS, path string) (T, error) {
	var value, none T
	data, err := files.ReadFile(path)
	if errors.Is(err, bounded.ErrTooLarge) {
		return none, nil
	}
	if err != nil || json.Unmarshal(data, &value) != nil {
		return none, disk.IgnoreMissing(err)
	}
	return value, nil
}

// writeJSON also syncs the file's folder.
func writeJSON[T revisionFile | installFile](files disk.FS, path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return disk.WriteFile(files, path, append(data, '\n'))
}
