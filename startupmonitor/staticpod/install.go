package staticpod

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/podrig/podrig/startupmonitor/internal/disk"
	"github.com/podrig/podrig/startupmonitor/internal/state"
)

// Install stores a manifest of up to 16 MiB as the next revision and makes it live,
// with its revision label and a new UID.
//
// A manifest that equals the newest revision is that revision again. While it is
// live nothing changes, so that a monitor can finish its watch. Once it has fallen
// back, or failed with nothing to fall back to, this is a retry.
//
// Attempts are counted for a manifest's content, whatever was installed in between.
// When they are used up, the error is [startupmonitor.ErrRefused], and comes with the
// revision to clear.
//
// A live manifest that was never stored is stored first, byte for byte, so that there
// is something to fall back to. It is revision 0 if it has no label, or if the codec
// cannot read it. The fallback is written out too, in case the disk is full by then.
func (s *Store) Install(ctx context.Context, manifest []byte) (revision int, err error) {
	return state.Locked(ctx, s.dir, "install", func() (int, error) { return s.install(0, manifest) })
}

// InstallAs is [Store.Install] for callers that number revisions themselves,
// from 1 up. It is an error if the revision is stored with other content, and
// [startupmonitor.ErrRefused] if it is new and has the content of a refused one.
func (s *Store) InstallAs(ctx context.Context, revision int, manifest []byte) error {
	if revision < 1 || revision > state.MaxRevision {
		return fmt.Errorf("staticpod: install: revision %d is not between 1 and %d", revision, state.MaxRevision)
	}
	return s.dir.Do(ctx, "install", func() error {
		_, err := s.install(revision, manifest)
		return err
	})
}

// install numbers the revision itself if it is given 0.
func (s *Store) install(revision int, template []byte) (int, error) {
	if len(template) > disk.MaxFileSize {
		return 0, fmt.Errorf("the manifest is too large: the limit is %d MiB", disk.MaxFileSize>>20)
	}
	manifest, err := s.expand(template, revision)
	if err != nil {
		return 0, err
	}
	if err := s.checkRoundTrip(manifest); err != nil {
		return 0, err
	}
	all, err := s.dir.Read()
	if err != nil {
		return 0, err
	}
	live, liveData, err := s.readLive()
	if err != nil {
		return 0, err
	}
	if err := s.adopt(live, liveData); err != nil {
		return 0, fmt.Errorf("keep the live manifest: %w", err)
	}

	// A caller's new number may stand for new files beside the same template.
	// So only the store's own numbering looks through the placeholders.
	digest := s.digest(manifest)
	want := func(int) string { return digest }
	if revision == 0 && s.cfg.Placeholders {
		want = func(revision int) string {
			expanded, _ := s.expand(template, revision) // it has worked once
			return s.digest(expanded)
		}
	}
	if revision == 0 {
		if revision, err = s.number(all.Newest(live), want); err != nil {
			return 0, err
		}
		if manifest, err = s.expand(template, revision); err != nil {
			return 0, err
		}
	}

	if live.Revision == revision && live.FallbackFor == 0 && s.same(liveData, manifest) {
		edited, editErr := s.editedUnderUID(live, liveData)
		retry, retryErr := s.dir.IsRetry(all, live)
		if err := errors.Join(editErr, retryErr); err != nil {
			return 0, err
		}
		if !edited && !retry {
			return revision, s.finishInstall(revision, manifest)
		}
	}
	data, err := s.stamp(manifest, revision, newUID(), nil)
	if err != nil {
		return 0, err
	}
	refused, err := s.dir.Admit(all, revision, live, want, func() error {
		if err := s.checkNumberFree(revision, data); err != nil {
			return err
		}
		return s.store(revision, data)
	})
	if err != nil {
		return refused, err
	}
	return revision, s.makeLive(revision, data)
}

// number returns the newest revision if that has the wanted digest, or else the next.
func (s *Store) number(newest int, want func(revision int) string) (int, error) {
	revisions, err := s.dir.List()
	if err != nil {
		return 0, err
	}
	for _, revision := range slices.Backward(revisions) {
		if revision < newest {
			break
		}
		digest, err := s.storedDigest(revision)
		if err != nil {
			return 0, err
		}
		if digest == "" {
			continue // a folder that still waits for its manifest
		}
		if revision > 0 && digest == want(revision) {
			return revision, nil
		}
		newest = revision
	}
	if newest >= state.MaxRevision {
		return 0, errors.New("the revision numbers are used up")
	}
	return newest + 1, nil
}

// checkNumberFree keeps a revision's number from being used for other content.
func (s *Store) checkNumberFree(revision int, manifest []byte) error {
	stored, err := s.readStored(revision)
	if stored != nil && !s.same(stored, manifest) {
		return fmt.Errorf("revision %d is already stored with other content", revision)
	}
	return err
}

// finishInstall makes durable what an install that was cut off had made live.
func (s *Store) finishInstall(revision int, manifest []byte) error {
	if err := s.checkNumberFree(revision, manifest); err != nil {
		return err
	}
	if err := disk.MkdirAll(s.dir.FS, s.layout.ManifestsDir); err != nil {
		return err
	}
	return s.dir.FS.Sync(s.layout.ManifestsDir)
}

func (s *Store) makeLive(revision int, data []byte) error {
	if err := disk.MkdirAll(s.dir.FS, s.layout.ManifestsDir); err != nil {
		return err
	}
	if err := s.prepareFallback(revision); err != nil {
		return fmt.Errorf("prepare the fallback: %w", err)
	}
	if err := disk.WriteFile(s.dir.FS, s.layout.LivePath(), data); err != nil {
		return err
	}
	s.removePrepared(revision)
	return nil
}
