package state

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/atomicfile"
	"github.com/podrig/podrig/internal/overdue"
	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/internal/disk"
)

// Names are those of a store's files, all in Dir.
type Names struct {
	Dir     string
	State   string // the state file
	Good    string // the link to the last known good content
	Prefix  string // of a revision's folder, before its number
	Content string // within a revision's folder
	Marker  string // the file that shows a folder to be a revision's
	Pruned  string // opens the name of a folder that is being deleted
}

// Store is a folder of revisions. Its user says what content is, and how it is made
// live. The methods that take a context take the lock; the rest are for use under it.
type Store struct {
	Names
	Package   string // opens each error
	FS        disk.FS
	Lock      *disk.Lock
	Clock     clock.Clock
	Logger    *slog.Logger
	OnDamaged func(path string, cause error) // may be nil

	ReadLive func() (startupmonitor.Live, error)
	// Digest identifies a stored revision's content. It is empty if that cannot be made live.
	Digest func(revision int) (string, error)

	unreported atomic.Pointer[damage]
}

// Locked runs f under the store's lock, and names op in any error.
func Locked[T any](ctx context.Context, s *Store, op string, f func() (T, error)) (value T, err error) {
	defer s.reportDamage()
	waiting := overdue.Watch(s.Clock, s.Logger, "wait for the installer's lock to "+op, 0, slog.String("dir", s.Dir))
	unlock, err := s.Lock.Acquire(ctx)
	waiting.End()
	if err != nil {
		return value, fmt.Errorf("%s: %s: waiting for the installer's lock: %w", s.Package, op, err)
	}
	defer overdue.Watch(s.Clock, s.Logger, op, 0, slog.String("dir", s.Dir)).End()
	defer unlock()
	if value, err = f(); err != nil {
		err = fmt.Errorf("%s: %s: %w", s.Package, op, err)
	}
	return value, err
}

// Do is [Locked] for a function with no value.
func (s *Store) Do(ctx context.Context, op string, f func() error) error {
	_, err := Locked(ctx, s, op, func() (struct{}, error) { return struct{}{}, f() })
	return err
}

// Folder returns the path of a revision's folder.
func (n Names) Folder(revision int) string {
	return filepath.Join(n.Dir, n.Prefix+strconv.Itoa(revision))
}

// ContentPath returns the path of a revision's content.
func (n Names) ContentPath(revision int) string { return filepath.Join(n.Folder(revision), n.Content) }

// RelativeContent is ContentPath from Dir.
func (n Names) RelativeContent(revision int) string {
	return filepath.Join(n.Prefix+strconv.Itoa(revision), n.Content)
}

func (n Names) revisionOf(folder string) (int, bool) {
	digits, named := strings.CutPrefix(folder, n.Prefix)
	revision, valid := ParseRevision(digits)
	return revision, named && valid
}

// List returns the revisions that have a folder, oldest first.
func (s *Store) List() ([]int, error) {
	names, err := s.FS.ReadDir(s.Dir)
	var revisions []int
	for _, name := range names {
		if revision, ok := s.revisionOf(name); ok {
			revisions = append(revisions, revision)
		}
	}
	slices.Sort(revisions)
	return revisions, disk.IgnoreMissing(err)
}

// ReadGood returns the last known good revision, or NoRevision. It goes by the end of
// the link's text, because library-go's links are absolute and the tree may have moved.
func (s *Store) ReadGood() (int, error) {
	target, err := s.FS.Readlink(filepath.Join(s.Dir, s.Good))
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.EINVAL) { // EINVAL: it is no link
		return NoRevision, err
	}
	revision, ok := s.revisionOf(filepath.Base(filepath.Dir(target)))
	if !ok || filepath.Base(target) != s.Content {
		return NoRevision, nil
	}
	return revision, nil
}

// Promote makes live the last known good revision, and records that if it can.
func (s *Store) Promote(live startupmonitor.Live) error {
	all, err := s.Read()
	if err == nil && all.Promote(live) {
		err = s.Write(all)
	}
	if err != nil {
		s.Logger.Warn("cannot record a promotion", "revision", live.Revision, "err", err)
	}
	link := filepath.Join(s.Dir, s.Good)
	if _, err := s.FS.Readlink(link); errors.Is(err, syscall.EINVAL) { // someone else's file
		if err := s.FS.Rename(link, link+".replaced-"+rand.Text()); err != nil {
			return err
		}
	}
	disk.RemoveLeftovers(s.FS, s.Dir, "."+s.Good+".tmp-")
	return atomicfile.Replace(s.FS, link, func(temp string) error {
		return s.FS.Symlink(s.RelativeContent(live.Revision), temp)
	})
}

// FindFallback returns the revision that would replace one that failed. It does without
// the records or the list if it has to, since a fallback matters more than the best one.
func (s *Store) FindFallback(failed int) (int, error) {
	good, err := s.ReadGood()
	if err != nil {
		return 0, err
	}
	all, err := s.Read()
	if err != nil {
		s.Logger.Warn("choosing a fallback without the record of failures", "err", err)
	}
	revisions, err := s.List()
	for _, revision := range all.FallbackCandidates(failed, good, revisions) {
		if digest, err := s.Digest(revision); err != nil || digest != "" {
			return revision, err
		}
	}
	if err != nil {
		return 0, err
	}
	return 0, startupmonitor.ErrNoFallback
}

// IsRetry reports whether installing what is live begins a new attempt. It does not
// while the watch is on, or while a fallback is due.
func (s *Store) IsRetry(all Records, live startupmonitor.Live) (bool, error) {
	if !all.HasFailed(live) {
		return false, nil
	}
	_, err := s.FindFallback(live.Revision)
	if errors.Is(err, startupmonitor.ErrNoFallback) {
		return true, nil
	}
	return false, err
}

// Admit is [Records.Admit] for new content, whose digest as a given revision is want.
// It calls store once the content is admitted, and then saves the records.
func (s *Store) Admit(all Records, revision int, live startupmonitor.Live, want func(revision int) string, store func() error) (refused int, err error) {
	if old := all[revision].PrunedDigest; old != "" && old != want(revision) {
		delete(all, revision) // the number is being used again
	}
	refused, err = all.Admit(revision, live, func(other int) (bool, error) {
		if digest := all[other].PrunedDigest; digest != "" {
			return digest == want(other), nil
		}
		digest, err := s.Digest(other)
		return digest != "" && digest == want(other), err
	})
	if err != nil {
		return refused, err
	}
	if err := store(); err != nil || len(all) == 0 {
		return 0, err
	}
	return 0, s.Write(all)
}

// Live implements [startupmonitor.Store].
func (s *Store) Live(ctx context.Context) (startupmonitor.Live, error) {
	return Locked(ctx, s, "read what is live", s.ReadLive)
}

// FallbackTarget implements [startupmonitor.Store].
func (s *Store) FallbackTarget(ctx context.Context, revision int) (int, error) {
	return Locked(ctx, s, "find a fallback", func() (int, error) { return s.FindFallback(revision) })
}

// Record implements [startupmonitor.Store].
func (s *Store) Record(ctx context.Context, revision int) (startupmonitor.Record, error) {
	all, err := Locked(ctx, s, "read the state", s.Read)
	return all[revision].Record, err
}

// Clear is [Records.Clear] on the file.
func (s *Store) Clear(ctx context.Context, revision int) error {
	return s.Do(ctx, "clear", func() error {
		all, err := s.Read()
		if err != nil || !all.Clear(revision) {
			return err
		}
		return s.Write(all)
	})
}
