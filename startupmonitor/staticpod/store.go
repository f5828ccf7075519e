package staticpod

import (
	"context"
	"errors"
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
	// dir has the files and their lock. Each exported method but Snapshot takes
	// the lock once, and does all its work inside. There are no goroutines.
	dir *state.Store
}

var _ Installer = (*Store)(nil)

// New returns a store. It changes no file; the folders are made when they are first needed.
func New(layout Layout, codec Codec, cfg Config) (*Store, error) {
	if codec == nil {
		return nil, errors.New("staticpod: New needs a Codec")
	}
	if err := layout.complete(); err != nil {
		return nil, err
	}
	cfg.Logger = conf.Logger(cfg.Logger)
	cfg.Clock = conf.Clock(cfg.Clock)
	s := &Store{layout: layout, codec: codec, cfg: cfg}
	s.dir = &state.Store{
		Names: layout.names(), Package: "staticpod",
		FS: disk.OS{NoSync: cfg.NoSync}, Lock: disk.NewLock(layout.LockFile, layout.ResourceDir, cfg.Clock),
		Clock: cfg.Clock, Logger: cfg.Logger, OnDamaged: cfg.Hooks.OnDamagedState,
		Digest: s.storedDigest,
		ReadLive: func() (startupmonitor.Live, error) {
			live, _, err := s.readLive()
			return live, err
		},
	}
	return s, nil
}

// Live describes the live manifest. One with no revision label is revision 0.
func (s *Store) Live(ctx context.Context) (startupmonitor.Live, error) { return s.dir.Live(ctx) }

// Record returns a revision's record, or the zero Record.
func (s *Store) Record(ctx context.Context, revision int) (startupmonitor.Record, error) {
	return s.dir.Record(ctx, revision)
}

// SetRecord stores a revision's record. When that begins an attempt at what another
// installer made live, it also prepares the fallback, as [Store.Install] would have.
func (s *Store) SetRecord(ctx context.Context, revision int, record startupmonitor.Record) error {
	return s.dir.Do(ctx, "save the state", func() error {
		old, err := s.dir.Set(revision, record)
		if err != nil || record.Install == old.Install || record.Verdict != "" {
			return err
		}
		if _, err := s.dir.FS.Lstat(s.layout.preparedPath(revision)); err == nil {
			return nil
		}
		if err := s.prepareFallback(revision); err != nil {
			s.cfg.Logger.Warn("cannot prepare a fallback for a full disk", "revision", revision, "err", err)
		}
		return nil
	})
}

// Clear lifts a revision's refusal and gives it a new budget of attempts. It is
// still known to have failed. Clearing a revision with no record does nothing.
func (s *Store) Clear(ctx context.Context, revision int) error { return s.dir.Clear(ctx, revision) }

// Prune removes the folders of all but the newest keep revisions, and returns those
// that it removed. It also spares the live revision, the last known good one, those
// that are refused, and the one that the live revision would fall back to.
func (s *Store) Prune(ctx context.Context, keep int) (removed []int, err error) {
	return s.dir.Prune(ctx, keep, func(int) bool { return false })
}

// Snapshot is a store's files and waiters, as plain data.
type Snapshot struct {
	Live startupmonitor.Live `json:"live"`
	// LastKnownGood is the revision that the link names, or -1.
	LastKnownGood int `json:"lastKnownGood"`
	// Revisions are those that have a folder, oldest first.
	Revisions []int `json:"revisions,omitempty"`
	// Records counts the revisions in the state file that have not been pruned.
	Records int `json:"records"`
	// Waiting counts the calls that are waiting for the installer's lock.
	Waiting int `json:"waiting"`
	// Error says what could not be read.
	Error string `json:"error,omitempty"`
}

// Snapshot reads the files without the lock, and changes nothing.
func (s *Store) Snapshot() Snapshot {
	live, _, liveErr := s.readLive()
	good, linkErr := s.dir.ReadGood()
	revisions, listErr := s.dir.List()
	all, stateErr := s.dir.Peek()
	now := Snapshot{Live: live, LastKnownGood: good, Revisions: revisions, Waiting: s.dir.Lock.Waiting()}
	for _, entry := range all {
		if entry.PrunedDigest == "" {
			now.Records++
		}
	}
	if err := errors.Join(liveErr, linkErr, listErr, stateErr); err != nil {
		now.Error = err.Error()
	}
	return now
}
