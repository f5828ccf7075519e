package linkstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/internal/disk"
	"github.com/podrig/podrig/startupmonitor/internal/state"
)

const (
	maxVersion = 256
	// maxAttempts is the monitor's default, for a failure that no monitor sees.
	maxAttempts = 3
)

// Install copies the file or folder at source as the next revision, switches the link
// to it, and activates it. The copy keeps modes, file capabilities and access control
// lists, and owners if the process may set them. Symbolic links within a folder stay
// links. Only those who can reach the link can reach the copy.
//
// It first adopts what someone else has put at the link's path, as revision 0, or as the
// next revision if the store has some. A file is copied. The target of a link is left
// where it is, and a fallback passes it over once it has gone. A real folder cannot be
// replaced in one step, and is refused: move it, and put a link in its place.
//
// The version is any text of up to 256 bytes by which a checker can recognize the
// revision, so other content may not be live under it. If it is empty, it is the
// SHA-256 of a file in hex, or a digest of a folder.
//
// The same content and version as the newest revision is that revision again. While it
// is live nothing changes, so that a monitor can finish its watch. Once it has failed,
// this is a retry. If one of its files has been edited or removed through the link, and no
// watch is in progress, the install is a new revision.
//
// Attempts are counted for content, whatever was installed in between. When they are
// used up, the error is [startupmonitor.ErrRefused], and comes with the revision to clear.
//
// If Activate fails or times out, Install falls back at once, and returns the revision
// with the error. That counts as a failed attempt, and if it is the third or a later one,
// the content is refused. If ctx ends, the revision stays live.
func (s *Store) Install(ctx context.Context, source, version string) (revision int, err error) {
	version = strings.TrimSpace(version)
	if len(version) > maxVersion || !utf8.ValidString(version) || strings.ContainsFunc(version, unicode.IsControl) {
		return 0, fmt.Errorf("linkstore: install: the version is %.300q; want one line of up to %d bytes of UTF-8", version, maxVersion)
	}
	err = s.locked(ctx, "install", func(live startupmonitor.Live) (err error) {
		revision, live, err = s.install(live, source, version)
		if err != nil {
			return err
		}
		return s.activateOrFallBack(ctx, live)
	})
	return revision, err
}

// install returns the revision, and what is live afterwards.
func (s *Store) install(live startupmonitor.Live, source, version string) (int, startupmonitor.Live, error) {
	found, err := s.scanSource(source)
	if err != nil {
		return 0, live, err
	}
	file := revisionFile{Digest: found.digest, Version: cmp.Or(version, found.version)}
	all, err := s.dir.Read()
	if err != nil {
		return 0, live, err
	}
	revisions, err := s.dir.List()
	if err == nil {
		err = s.restrictAll(revisions)
	}
	if err != nil {
		return 0, live, err
	}
	if live.Install == unmanaged {
		if err := s.adopt(all, revisions); err != nil {
			return 0, live, fmt.Errorf("adopt %s: %w", s.layout.Link, err)
		}
	}
	revision, stored, err := s.number(all.Newest(live), func(newest int) (bool, error) {
		if last, err := s.readRevision(newest); last != file {
			return false, err
		}
		// A program that rewrites its own files must not escape its watch by installing again.
		if record := all[newest]; live.Revision == newest && record.Install == live.Install && record.Verdict == "" {
			return true, nil
		}
		return hasFiles(s.dir.FS, s.dir.ContentPath(newest), found.sums) // it may have been edited through the link
	})
	if err != nil {
		return 0, live, err
	}
	if stored && live.Revision == revision && live.FallbackFor == 0 {
		if retry, err := s.dir.IsRetry(all, live); !retry {
			return revision, live, err
		}
	}

	refused, err := s.dir.Admit(all, revision, live, func(int) string { return file.Digest }, func() error {
		if stored {
			return nil
		}
		if version != "" && version == live.Version {
			if digest, err := s.storedDigest(live.Revision); err != nil || digest != file.Digest {
				return cmp.Or(err, fmt.Errorf("other content is live as version %q, and a checker could not tell the two apart", version))
			}
		}
		return s.copyRevision(revision, file, source)
	})
	if err != nil {
		return refused, live, err
	}
	next := installFile{ID: rand.Text(), Revision: revision, Version: file.Version}
	return revision, next.live(), s.makeLive(next)
}

func (s *Store) scanSource(source string) (fingerprint, error) {
	if abs, err := filepath.Abs(source); err != nil || source == "" || disk.Within(s.layout.Dir, abs) || disk.Within(disk.Resolve(s.layout.Dir), disk.Resolve(abs)) {
		return fingerprint{}, fmt.Errorf("the source is %q; want a file or folder that does not hold the store", source)
	}
	return scan(s.dir.FS, source, "", false)
}

// number returns the newest revision if isWanted says so, or else the next.
func (s *Store) number(newest int, isWanted func(newest int) (bool, error)) (revision int, stored bool, err error) {
	revisions, err := s.dir.List()
	if err != nil {
		return 0, false, err
	}
	if n := len(revisions); n > 0 {
		newest = max(newest, revisions[n-1])
	}
	wanted, err := isWanted(newest)
	switch {
	case err != nil:
		return 0, false, err
	case newest > 0 && wanted:
		return newest, true, nil
	case newest >= state.MaxRevision:
		return 0, false, errors.New("the revision numbers are used up")
	}
	return newest + 1, false, nil
}

// adopt stores what someone else put at the link's path, unless it is stored already.
func (s *Store) adopt(all state.Records, revisions []int) error {
	info, err := s.dir.FS.Lstat(s.layout.Link)
	if err != nil {
		return err
	}
	var file revisionFile
	var target string
	switch info.Mode().Type() {
	case fs.ModeDir:
		return errors.New("it is a folder; move it, and put a symbolic link to it in its place")
	case fs.ModeSymlink:
		target, err = s.dir.FS.Readlink(s.layout.Link)
		if !filepath.IsAbs(target) { // not Join, which would resolve ".." without regard to links
			target = filepath.Dir(s.layout.Link) + string(filepath.Separator) + target
		}
		file.Digest = "link-" + disk.Digest([]byte(target))
	default:
		var found fingerprint
		found, err = s.scanSource(s.layout.Link)
		file = revisionFile{Digest: found.digest, Version: found.version}
	}
	if err != nil {
		return err
	}

	for _, revision := range revisions {
		if digest, err := s.storedDigest(revision); err != nil || digest == file.Digest || s.isBehindLink(revision) {
			return err
		}
	}
	revision := 0
	if len(revisions) > 0 {
		never := func(int) (bool, error) { return false, nil }
		if revision, _, err = s.number(all.Newest(startupmonitor.Live{}), never); err != nil {
			return err
		}
	}
	if target == "" {
		return s.copyRevision(revision, file, s.layout.Link)
	}
	return s.writeRevision(revision, file, func(path string) error { return s.dir.FS.Symlink(target, path) })
}

func (s *Store) makeLive(next installFile) error {
	if err := s.prepare(next); err != nil {
		return err
	}
	fallback, err := s.findFallback(next.Revision)
	if err == nil {
		fallback.ID = fallbackID(next.ID)
		fallback.Reason = "Unrecorded"
		fallback.Message = "the reason could not be written, as on a full disk"
		err = s.prepare(fallback)
	}
	if err != nil && !errors.Is(err, startupmonitor.ErrNoFallback) {
		return fmt.Errorf("prepare the fallback: %w", err)
	}
	return s.switchTo(next.ID)
}

// activateOrFallBack does not leave a revision that cannot start to a monitor, since a
// caller that gets an error runs none.
func (s *Store) activateOrFallBack(ctx context.Context, live startupmonitor.Live) error {
	failure := s.finishSwitch(ctx, live)
	if !errors.As(failure, new(activateError)) || ctx.Err() != nil {
		return failure
	}
	back, err := s.fallBack(ctx, live, "ActivateFailed", failure.Error())
	if err != nil {
		// Only the first error is wrapped, so that ErrNoFallback does not pass for the cause.
		return fmt.Errorf("%w; and the fallback failed: %s", failure, err.Error())
	}
	if err := s.countFailure(back); err != nil {
		s.cfg.Logger.Warn("cannot record a failed activation", "revision", live.Revision, "err", err)
	}
	return fmt.Errorf("%w; fell back to revision %d", failure, back.Revision)
}

// countFailure records a failed attempt of the revision that a fallback has replaced.
func (s *Store) countFailure(fallback startupmonitor.Live) error {
	all, err := s.dir.Read()
	if err != nil {
		return err
	}
	attempts := all[fallback.FallbackFor].Attempts + 1
	all[fallback.FallbackFor] = state.Entry{Record: startupmonitor.Record{
		Attempts: attempts, Failed: true, Refused: attempts >= maxAttempts,
		Verdict: startupmonitor.OutcomeFellBack, Reason: fallback.Reason, Message: fallback.Message,
	}}
	return s.dir.Write(all)
}
