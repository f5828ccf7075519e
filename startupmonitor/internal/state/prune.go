package state

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/internal/disk"
)

// failuresRemembered is for how many later revisions a pruned one's attempts still count.
const failuresRemembered = 1000

// Prune removes all but the newest keep revisions, those that are needed, those that
// are refused, and those for which inUse is true.
func (s *Store) Prune(ctx context.Context, keep int, inUse func(revision int) bool) ([]int, error) {
	if keep < 1 {
		return nil, fmt.Errorf("%s: prune: keep is %d; it must be at least 1", s.Package, keep)
	}
	return Locked(ctx, s, "prune", func() (removed []int, err error) {
		all, err := s.Read()
		if err != nil {
			return nil, err
		}
		stored, err := s.listOwn()
		if err != nil || len(stored) == 0 {
			return nil, err
		}
		newest := stored[len(stored)-1]
		needed, err := s.needed(newest)
		if err != nil {
			return nil, err
		}
		oldestKept := stored[max(len(stored)-keep, 0)]
		stays := func(revision int) bool {
			return revision >= oldestKept || slices.Contains(needed, revision) || all[revision].Refused || inUse(revision)
		}
		for _, revision := range slices.DeleteFunc(stored, stays) {
			if err := s.discard(all, revision); err != nil {
				return removed, err
			}
			removed = append(removed, revision)
		}
		if err := s.FS.Sync(s.Dir); err != nil {
			return removed, err
		}
		disk.RemoveLeftovers(s.FS, s.Dir, s.Pruned)

		if len(all) == 0 {
			return removed, nil
		}
		changed := len(removed) > 0
		for revision, entry := range all {
			remembered := entry.PrunedDigest != "" && entry.Attempts > 0 && revision > newest-failuresRemembered
			if !remembered && !stays(revision) {
				delete(all, revision)
				changed = true
			}
		}
		if changed {
			err = s.Write(all)
		}
		return removed, err
	})
}

// listOwn is List without what only has the name of a revision's folder.
func (s *Store) listOwn() (own []int, err error) {
	revisions, err := s.List()
	for _, revision := range revisions {
		_, err := s.FS.Lstat(filepath.Join(s.Folder(revision), s.Marker))
		if err == nil {
			own = append(own, revision)
		} else if disk.IgnoreMissing(err) != nil {
			return nil, err
		}
	}
	return own, err
}

// needed returns the live revision, the last known good one, and the live one's fallback.
// Even a promoted revision needs that, since an edit by hand has it watched again.
func (s *Store) needed(newest int) ([]int, error) {
	live, err := s.ReadLive()
	if err != nil {
		return nil, err
	}
	if live.Install == "" {
		live.Revision = newest
	}
	good, err := s.ReadGood()
	if err != nil {
		return nil, err
	}
	needed := []int{live.Revision, good}
	fallback, err := s.FindFallback(live.Revision)
	if errors.Is(err, startupmonitor.ErrNoFallback) {
		return needed, nil
	}
	return append(needed, fallback), err
}

// discard renames a revision's folder, so that no fallback finds it half deleted.
// If the revision failed, it notes what the content was.
func (s *Store) discard(all Records, revision int) error {
	if old := all[revision]; old.Failed {
		digest, err := s.Digest(revision)
		if err != nil {
			return err
		}
		all[revision] = Entry{Record: startupmonitor.Record{Attempts: old.Attempts, Failed: true}, PrunedDigest: digest}
	}
	return s.FS.Rename(s.Folder(revision), filepath.Join(s.Dir, s.Pruned+rand.Text()))
}
