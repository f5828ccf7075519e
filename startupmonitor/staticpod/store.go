package staticpod

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/internal/disk"
	"github.com/podrig/podrig/startupmonitor/internal/state"
)

// Config tunes a [Store]. Its zero value works.
type Config struct {
	// NoSync skips fsync, for simulations. A power cut may then tear any file.
	NoSync bool
	// Placeholders makes an install pass its manifest through [ExpandPlaceholders],
	// with the revision that it gets and with NodeName.
	Placeholders bool
	NodeName     string

	Clock  clock.Clock  // paces the tries for the lock; nil: the real one
	Logger *slog.Logger // nil: silent
	Hooks  Hooks
}

// Hooks report to metrics. Each is optional. A panic in one is logged, and changes nothing.
type Hooks struct {
	// OnDamagedState is called when a state file has been set aside, with its
	// new path and what was wrong with it.
	OnDamagedState func(path string, cause error)
}

// Installer is the part of a [Store] that installs revisions and watches them.
type Installer interface {
	startupmonitor.Store
	Install(ctx context.Context, manifest []byte) (revision int, err error)
	Clear(ctx context.Context, revision int) error
}

// Store is one static pod's files. It is safe for concurrent use.
type Store struct {
	layout Layout
	codec  Codec
	cfg    Config
	fs     disk.FS

	// lock guards the files. Each exported method but Snapshot takes it once,
	// through locked, and does all its work inside. There are no goroutines.
	lock  *disk.Lock
	state *state.File
}

var _ Installer = (*Store)(nil)

// New returns a store. It touches no file; the first install makes the folders.
func New(layout Layout, codec Codec, cfg Config) (*Store, error) {
	if codec == nil {
		return nil, errors.New("staticpod: New needs a Codec")
	}
	if err := layout.complete(); err != nil {
		return nil, err
	}
	cfg.Logger = conf.Logger(cfg.Logger)
	files := disk.OS{NoSync: cfg.NoSync}
	return &Store{
		layout: layout, codec: codec, cfg: cfg, fs: files,
		lock:  disk.NewLock(layout.LockFile, conf.Clock(cfg.Clock)),
		state: &state.File{FS: files, Path: layout.statePath(), Logger: cfg.Logger, OnDamaged: cfg.Hooks.OnDamagedState},
	}, nil
}

// locked runs f under the installer's lock, and names op in any error.
func (s *Store) locked(ctx context.Context, op string, f func() error) error {
	defer s.state.ReportDamage()
	if err := s.lock.Do(ctx, f); err != nil {
		return fmt.Errorf("staticpod: %s: %w", op, err)
	}
	return nil
}

// Snapshot is a store's files and waiters, as plain data.
type Snapshot struct {
	Live startupmonitor.Live `json:"live"`
	// LastKnownGood is the revision that the link names, or -1.
	LastKnownGood int `json:"lastKnownGood"`
	// Revisions are those that have a folder, oldest first.
	Revisions []int `json:"revisions,omitempty"`
	// Records counts the revisions in the state file.
	Records int `json:"records"`
	// Waiting counts the calls that are waiting for the installer's lock.
	Waiting int `json:"waiting"`
	// Error says what could not be read.
	Error string `json:"error,omitempty"`
}

// Snapshot reads the files without the lock, and changes nothing.
func (s *Store) Snapshot() Snapshot {
	live, _, liveErr := s.readLive()
	good, linkErr := s.readLink()
	revisions, listErr := s.listRevisions()
	all, stateErr := s.state.Peek()
	now := Snapshot{Live: live, LastKnownGood: good, Revisions: revisions, Records: len(all), Waiting: s.lock.Waiting()}
	if err := errors.Join(liveErr, linkErr, listErr, stateErr); err != nil {
		now.Error = err.Error()
	}
	return now
}
