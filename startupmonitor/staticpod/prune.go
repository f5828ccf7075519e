package staticpod

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/podrig/podrig/startupmonitor"
)

// Prune removes the folders and records of all but the newest keep revisions,
// and returns those that it removed. It also spares the live revision, the last
// known good one, and the one that the live revision would fall back to.
func (s *Store) Prune(ctx context.Context, keep int) (removed []int, err error) {
	if keep < 1 {
		return nil, fmt.Errorf("staticpod: prune: keep is %d; it must be at least 1", keep)
	}
	err = s.locked(ctx, "prune", func() error {
		all, err := s.readState()
		if err != nil {
			return err
		}
		revisions, err := s.listRevisions()
		if err != nil || len(revisions) == 0 {
			return err
		}
		spared, err := s.inUse(revisions[len(revisions)-1])
		if err != nil {
			return err
		}
		first := max(len(revisions)-keep, 0)
		trash := "." + s.layout.TargetName + "-pod.pruned-"
		for _, revision := range revisions[:first] {
			if slices.Contains(spared, revision) {
				continue
			}
			// Renamed first, so that no fallback finds a manifest without its secrets.
			if err := s.fs.Rename(s.layout.revisionDir(revision), filepath.Join(s.layout.ResourceDir, trash+rand.Text())); err != nil {
				return err
			}
			removed = append(removed, revision)
		}
		if err := s.fs.Sync(s.layout.ResourceDir); err != nil {
			return err
		}
		s.sweep(s.layout.ResourceDir, trash)

		before := len(all)
		maps.DeleteFunc(all, func(revision int, _ startupmonitor.Record) bool {
			return revision < revisions[first] && !slices.Contains(spared, revision)
		})
		if len(all) == before {
			return nil
		}
		return s.writeState(all)
	})
	return removed, err
}

func (s *Store) inUse(newest int) ([]int, error) {
	live, _, err := s.readLive()
	if err != nil {
		return nil, err
	}
	if live.Install == "" {
		live.Revision = newest
	}
	good, err := s.readLink()
	if err != nil {
		return nil, err
	}
	spared := []int{live.Revision, good}
	if live.Revision == good || live.FallbackFor != 0 {
		return spared, nil // no watch is pending
	}
	target, _, err := s.findFallback(live.Revision)
	if errors.Is(err, startupmonitor.ErrNoFallback) {
		return spared, nil
	}
	return append(spared, target), err
}
