package staticpod

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/startupmonitor"
)

// Config tunes a [Store]. Its zero value works.
type Config struct {
	// NoSync skips fsync, for simulations. A power cut may then tear any file.
	NoSync bool

	Clock  clock.Clock  // paces the tries for the lock; nil: the real one
	Logger *slog.Logger // nil: silent
	Hooks  Hooks
}

// Hooks report to metrics. Each is optional.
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
	fs     fileSystem

	turn    chan struct{} // not a mutex, so that a wait can be cancelled
	waiting atomic.Int32
	damage  atomic.Pointer[damage] // to be reported once the lock is free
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
	cfg.Clock, cfg.Logger = conf.Clock(cfg.Clock), conf.Logger(cfg.Logger)
	return &Store{layout: layout, codec: codec, cfg: cfg, fs: osFS{cfg.NoSync}, turn: make(chan struct{}, 1)}, nil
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
	now := Snapshot{Live: live, LastKnownGood: good, Revisions: revisions, Waiting: int(s.waiting.Load())}
	data, stateErr := s.fs.ReadFile(s.layout.statePath())
	if stateErr == nil {
		var all records
		all, stateErr = decodeState(data)
		now.Records = len(all)
	}
	if err := errors.Join(liveErr, linkErr, listErr, ignoreMissing(stateErr)); err != nil {
		now.Error = err.Error()
	}
	return now
}
