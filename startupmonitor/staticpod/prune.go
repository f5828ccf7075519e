package staticpod

import (
	"context"
	"errors"
	"fmt"

	"github.com/podrig/podrig/startupmonitor"
)

// Prune removes the folders and records of all but the newest keep revisions,
// and returns those that it removed. It also spares the live revision, the last
// known good one, the one that the live revision would fall back to, and those
// that are refused, so that their manifests stay refused.
func (s *Store) Prune(ctx context.Context, keep int) (removed []int, err error) {
	if keep < 1 {
		return nil, fmt.Errorf("staticpod: prune: keep is %d; it must be at least 1", keep)
	}
	err = s.locked(ctx, "prune", func() error {
		all, err := s.state.Read()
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
		removed, err = s.state.Prune(all, revisions, keep, spared, s.layout.revisionDir, "."+s.layout.TargetName+"-pod.pruned-")
		return err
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
