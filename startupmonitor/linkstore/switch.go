package linkstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/atomicfile"
	"github.com/podrig/podrig/internal/overdue"
	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/internal/disk"
)

// unmanaged is the Live.Install of anything that the store did not put at the link.
const unmanaged = "unmanaged"

// installFile is install.json. It is apart from startupmonitor.Live, so that no
// change there can alter the format.
type installFile struct {
	ID          string `json:"id"`
	Revision    int    `json:"revision"`
	Version     string `json:"version,omitempty"`
	FallbackFor int    `json:"fallbackFor,omitempty"`
	Reason      string `json:"reason,omitempty"`
	Message     string `json:"message,omitempty"`
}

func (f installFile) live() startupmonitor.Live {
	return startupmonitor.Live{
		Revision: f.Revision, Install: f.ID, Version: f.Version,
		FallbackFor: f.FallbackFor, Reason: f.Reason, Message: f.Message,
	}
}

// readLive returns the zero Live if the link is missing or leads nowhere.
func (s *Store) readLive() (startupmonitor.Live, error) {
	if _, err := s.dir.FS.Stat(s.layout.Link); err != nil {
		return startupmonitor.Live{}, disk.IgnoreMissing(err)
	}
	target, err := s.dir.FS.Readlink(s.layout.Link)
	if err != nil && !errors.Is(err, syscall.EINVAL) { // EINVAL: it is no link
		return startupmonitor.Live{}, err
	}
	// The end of the link's text is enough, since Dir may be spelled in another way.
	id, ok := strings.CutPrefix(filepath.Base(filepath.Dir(target)), installPrefix)
	if ok && id != "" && filepath.Base(target) == contentName {
		file, err := readJSON[installFile](s.dir.FS, filepath.Join(s.layout.installDir(id), installName))
		if err != nil || file.ID == id {
			return file.live(), err
		}
	}
	return startupmonitor.Live{Install: unmanaged}, nil
}

// prepare writes all that an install needs, so that switchTo takes no space.
func (s *Store) prepare(install installFile) error {
	dir := s.layout.installDir(install.ID)
	link := s.layout.preparedLink(install.ID)
	if err := disk.MkdirAll(s.dir.FS, filepath.Dir(link)); err != nil {
		return err
	}
	// The link goes first and comes last, so where it exists the folder is whole.
	for _, path := range []string{link, dir} {
		if err := s.dir.FS.RemoveAll(path); err != nil {
			return err
		}
	}
	err := atomicfile.Replace(s.dir.FS, dir, func(temp string) error {
		if err := s.dir.FS.Mkdir(temp); err != nil {
			return err
		}
		if err := s.dir.FS.Symlink(filepath.Join("..", s.dir.RelativeContent(install.Revision)), filepath.Join(temp, contentName)); err != nil {
			return err
		}
		if err := s.dir.FS.Create(filepath.Join(temp, pendingName), nil, 0o600); err != nil {
			return err
		}
		return writeJSON(s.dir.FS, filepath.Join(temp, installName), install)
	})
	if err != nil {
		return err
	}
	if err := s.dir.FS.Symlink(filepath.Join(dir, contentName), link); err != nil {
		return err
	}
	return s.dir.FS.Sync(filepath.Dir(link))
}

// readPrepared returns the zero value unless the install with that ID is ready for switchTo.
func (s *Store) readPrepared(id string) installFile {
	if _, err := s.dir.FS.Stat(s.layout.preparedLink(id)); err != nil {
		return installFile{}
	}
	file, _ := readJSON[installFile](s.dir.FS, filepath.Join(s.layout.installDir(id), installName))
	return file
}

// switchTo makes a prepared install live. finishSwitch has to follow.
func (s *Store) switchTo(id string) error {
	return s.dir.FS.Rename(s.layout.preparedLink(id), s.layout.Link)
}

// activateError is a failure of Config.Activate, as opposed to one of the store.
type activateError struct{ error }

func (e activateError) Unwrap() error { return e.error }

// finishSwitch makes the switch to live durable and activates it, unless that is done.
func (s *Store) finishSwitch(ctx context.Context, live startupmonitor.Live) error {
	pending, err := s.activationPending(live)
	if !pending {
		return err
	}
	if err := s.dir.FS.Sync(filepath.Dir(s.layout.Link)); err != nil {
		return err
	}
	s.removeInstalls(live.Install, fallbackID(live.Install))
	if err := s.activate(ctx, live); err != nil {
		return activateError{fmt.Errorf("activate revision %d: %w", live.Revision, err)}
	}
	dir := s.layout.installDir(live.Install)
	if err := s.dir.FS.RemoveAll(filepath.Join(dir, pendingName)); err != nil {
		return err
	}
	return s.dir.FS.Sync(dir)
}

func (s *Store) activationPending(live startupmonitor.Live) (bool, error) {
	_, err := s.dir.FS.Lstat(filepath.Join(s.layout.installDir(live.Install), pendingName))
	return err == nil, disk.IgnoreMissing(err)
}

func (s *Store) activate(ctx context.Context, live startupmonitor.Live) error {
	if s.cfg.Activate == nil {
		return nil
	}
	ctx, cancel := alarm.WithTimeout(ctx, s.cfg.Clock, s.cfg.ActivateTimeout)
	defer cancel()
	_, err := s.activations.Call(ctx, func(ctx context.Context) (struct{}, error) {
		defer overdue.Watch(s.cfg.Clock, s.cfg.Logger, "Activate", s.cfg.ActivateTimeout, slog.Int("revision", live.Revision)).End()
		return struct{}{}, s.cfg.Activate(ctx, live)
	})
	return err
}

// removeInstalls removes all installs but those with the IDs in keep. A folder is an
// install only if its install.json says so. A leftover is harmless, so it reports no error.
func (s *Store) removeInstalls(keep ...string) {
	names, _ := s.dir.FS.ReadDir(s.layout.Dir)
	for _, name := range names {
		id, named := strings.CutPrefix(name, installPrefix)
		if !named || id == "" || slices.Contains(keep, id) {
			continue
		}
		dir := s.layout.installDir(id)
		if file, _ := readJSON[installFile](s.dir.FS, filepath.Join(dir, installName)); file.ID != id {
			continue
		}
		// Under a temporary name, a folder that is half deleted is still known as ours.
		if s.dir.FS.RemoveAll(s.layout.preparedLink(id)) == nil {
			_ = s.dir.FS.Rename(dir, atomicfile.TempPath(dir))
		}
	}
	disk.RemoveLeftovers(s.dir.FS, s.layout.Dir, "."+installPrefix)
}

// Recover calls Activate for what is live, unless that is known to have returned nil.
// A monitor calls it before its first check. Call it yourself at start if you run none.
func (s *Store) Recover(ctx context.Context) error {
	return s.locked(ctx, "recover", func(live startupmonitor.Live) error { return s.finishSwitch(ctx, live) })
}
