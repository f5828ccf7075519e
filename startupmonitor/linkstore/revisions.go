package linkstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/internal/disk"
	"github.com/podrig/podrig/startupmonitor/internal/state"
)

// revisionFile is revision.json.
type revisionFile struct {
	Digest  string `json:"digest"`
	Version string `json:"version,omitempty"`
}

// readRevision returns the zero value for one that cannot be made live.
func (s *Store) readRevision(revision int) (revisionFile, error) {
	dir := s.layout.revisionDir(revision)
	if _, err := s.fs.Stat(filepath.Join(dir, contentName)); err != nil {
		return revisionFile{}, disk.IgnoreMissing(err)
	}
	return readJSON[revisionFile](s.fs, filepath.Join(dir, revisionName))
}

// writeRevision stores a revision wholly or not at all. create makes its content.
func (s *Store) writeRevision(revision int, file revisionFile, create func(path string) error) error {
	if err := disk.MkdirAll(s.fs, s.layout.Dir); err != nil {
		return err
	}
	return disk.Replace(s.fs, s.layout.revisionDir(revision), func(temp string) error {
		if err := s.fs.Mkdir(temp); err != nil {
			return err
		}
		if err := create(filepath.Join(temp, contentName)); err != nil {
			return err
		}
		return writeJSON(s.fs, filepath.Join(temp, revisionName), file)
	})
}

// copyRevision stores a copy of source, which still has to have the file's digest.
func (s *Store) copyRevision(revision int, file revisionFile, source string) error {
	return s.writeRevision(revision, file, func(path string) error {
		copied, err := scan(s.fs, source, path)
		if err == nil && copied.digest != file.Digest {
			return fmt.Errorf("%s changed while it was being copied", source)
		}
		return err
	})
}

// findDigest returns the first of the revisions that has the digest, or NoRevision.
func (s *Store) findDigest(digest string, revisions []int) (int, error) {
	for _, revision := range revisions {
		file, err := s.readRevision(revision)
		if err != nil || file.Digest == digest {
			return revision, err
		}
	}
	return state.NoRevision, nil
}

// behindLink returns the revisions whose content the link leads to. Live names none
// of them if someone has pointed the link into the store by hand.
func (s *Store) behindLink(revisions []int) ([]int, error) {
	linked, err := s.fs.Stat(s.layout.Link)
	if err != nil {
		return nil, disk.IgnoreMissing(err)
	}
	var found []int
	for _, revision := range revisions {
		content, err := s.fs.Stat(filepath.Join(s.layout.revisionDir(revision), contentName))
		if err == nil && os.SameFile(content, linked) {
			found = append(found, revision)
		}
	}
	return found, nil
}

// listRevisions returns those that have a folder, oldest first.
func (s *Store) listRevisions() ([]int, error) {
	names, err := s.fs.ReadDir(s.layout.Dir)
	var revisions []int
	for _, name := range names {
		if revision, ok := revisionOf(name); ok {
			revisions = append(revisions, revision)
		}
	}
	slices.Sort(revisions)
	return revisions, disk.IgnoreMissing(err)
}

func revisionOf(folder string) (int, bool) {
	digits, named := strings.CutPrefix(folder, revisionPrefix)
	revision, valid := state.ParseRevision(digits)
	return revision, named && valid
}

// readGood returns the last known good revision, or NoRevision.
func (s *Store) readGood() (int, error) {
	target, err := s.fs.Readlink(s.layout.goodPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.EINVAL) {
		return state.NoRevision, err
	}
	if revision, ok := revisionOf(filepath.Dir(target)); ok {
		return revision, nil
	}
	return state.NoRevision, nil
}

// Prune removes all but the newest keep revisions, and returns those that it removed.
// It also spares the live revision, the last known good one, the one that the live
// revision would fall back to, and those that are refused, so that they stay refused.
func (s *Store) Prune(ctx context.Context, keep int) (removed []int, err error) {
	if keep < 1 {
		return nil, fmt.Errorf("linkstore: prune: keep is %d; it must be at least 1", keep)
	}
	err = s.locked(ctx, "prune", func(live startupmonitor.Live) error {
		all, err := s.state.Read()
		if err != nil {
			return err
		}
		revisions, err := s.listRevisions()
		if err != nil || len(revisions) == 0 {
			return err
		}
		if live.Install == "" {
			live.Revision = revisions[len(revisions)-1]
		}
		inUse, err := s.inUse(live)
		if err != nil {
			return err
		}
		linked, err := s.behindLink(revisions)
		if err != nil {
			return err
		}
		removed, err = s.state.Prune(all, revisions, keep, append(inUse, linked...), s.layout.revisionDir, ".pruned-")
		return err
	})
	return removed, err
}

func (s *Store) inUse(live startupmonitor.Live) ([]int, error) {
	good, err := s.readGood()
	if err != nil || live.Revision == good || live.FallbackFor != 0 {
		return []int{live.Revision, good}, err
	}
	fallback, err := s.findFallback(live.Revision)
	if errors.Is(err, startupmonitor.ErrNoFallback) {
		return []int{live.Revision, good}, nil
	}
	return []int{live.Revision, good, fallback.Revision}, err
}

// readJSON returns the zero value for a file that is missing or damaged.
func readJSON[T revisionFile | installFile](files disk.FS, path string) (T, error) {
	var value, none T
	data, err := files.ReadFile(path)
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
