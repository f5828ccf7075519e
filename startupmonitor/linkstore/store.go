package linkstore

// Internals. A revision is a folder with content (revisions.go, content.go). An install
// is a folder that links to a revision and says why it is live (switch.go). Layout.Link
// leads to an install, and renaming a prepared link over it is the only way to change
// what is live. Each exported method but Snapshot takes the lock once,
// and does all its work inside. The only goroutine is the one in which Activate runs.

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/internal/disk"
	"github.com/podrig/podrig/startupmonitor/internal/state"
)

// Config tunes a [Store]. Its zero value works.
type Config struct {
	// Activate restarts or reloads whatever uses the link, after each switch. It need
	// not wait for readiness. After a crash or an error it is called again for the same
	// install, so a program that restarts itself has to return nil once it is that
	// version. It runs under the store's lock, so it must not call the store.
	// Default: the switch is enough.
	Activate func(ctx context.Context, live startupmonitor.Live) error
	// ActivateTimeout limits one call of Activate. If that ignores its context it is
	// left running, and no other call starts until it returns. Default: 1m.
	ActivateTimeout time.Duration

	// NoSync skips fsync, for simulations. A power cut may then tear any file.
	NoSync bool

	Clock  clock.Clock  // nil: the real one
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
	Install(ctx context.Context, source, version string) (revision int, err error)
	Clear(ctx context.Context, revision int) error
}

// Store is the revisions behind one link. It is safe for concurrent use.
type Store struct {
	layout      Layout
	cfg         Config
	dir         *state.Store // has the files and their lock
	activations guard.Serial[struct{}]
}

var (
	_ Installer                = (*Store)(nil)
	_ startupmonitor.Recoverer = (*Store)(nil)
)

// New returns a store. It changes no file.
func New(layout Layout, cfg Config) (*Store, error) {
	check := conf.For("linkstore: Config")
	check.Duration("ActivateTimeout", &cfg.ActivateTimeout, time.Minute)
	if err := errors.Join(layout.complete(), check.Err()); err != nil {
		return nil, err
	}
	cfg.Clock = conf.Clock(cfg.Clock)
	cfg.Logger = conf.Logger(cfg.Logger)
	s := &Store{layout: layout, cfg: cfg}
	s.dir = &state.Store{
		Names: layout.names(), Package: "linkstore",
		FS: disk.OS{NoSync: cfg.NoSync}, Lock: disk.NewLock(filepath.Join(layout.Dir, "lock"), layout.Dir, cfg.Clock),
		Clock: cfg.Clock, Logger: cfg.Logger, OnDamaged: cfg.Hooks.OnDamagedState,
		ReadLive: s.readLive, Digest: s.storedDigest,
	}
	return s, nil
}

// locked runs f under the lock with what is live, and names op in any error.
func (s *Store) locked(ctx context.Context, op string, f func(live startupmonitor.Live) error) error {
	return s.dir.Do(ctx, op, func() error {
		live, err := s.readLive()
		if err != nil {
			return err
		}
		return f(live)
	})
}

// Live describes what the link leads to. Anything that the store did not put there
// is revision 0.
func (s *Store) Live(ctx context.Context) (startupmonitor.Live, error) { return s.dir.Live(ctx) }

// Record returns a revision's record, or the zero Record.
func (s *Store) Record(ctx context.Context, revision int) (startupmonitor.Record, error) {
	return s.dir.Record(ctx, revision)
}

// SetRecord stores a revision's record.
func (s *Store) SetRecord(ctx context.Context, revision int, record startupmonitor.Record) error {
	return s.dir.Do(ctx, "save the state", func() error {
		_, err := s.dir.Set(revision, record)
		return err
	})
}

// Clear lifts a revision's refusal and gives it a new budget of attempts. It is
// still known to have failed. Clearing a revision with no record does nothing.
func (s *Store) Clear(ctx context.Context, revision int) error { return s.dir.Clear(ctx, revision) }

// Prune removes all but the newest keep revisions, and returns those that it removed.
// It also spares the live revision, the last known good one, those that are refused,
// and the one that the live revision would fall back to.
func (s *Store) Prune(ctx context.Context, keep int) (removed []int, err error) {
	return s.dir.Prune(ctx, keep, s.isBehindLink)
}

// Snapshot is a store's files and waiters, as plain data.
type Snapshot struct {
	Live startupmonitor.Live `json:"live"`
	// ActivationPending is true until Activate has returned nil for what is live.
	ActivationPending bool `json:"activationPending"`
	// LastKnownGood is the revision promoted last, or -1.
	LastKnownGood int `json:"lastKnownGood"`
	// Revisions are those that are stored, oldest first.
	Revisions []int `json:"revisions,omitempty"`
	// Waiting counts the calls that are waiting for the lock.
	Waiting int `json:"waiting"`
	// Error says what could not be read.
	Error string `json:"error,omitempty"`
}

// Snapshot reads the files without the lock, and changes nothing.
func (s *Store) Snapshot() Snapshot {
	live, liveErr := s.readLive()
	pending, pendingErr := s.activationPending(live)
	good, goodErr := s.dir.ReadGood()
	revisions, listErr := s.dir.List()
	now := Snapshot{Live: live, ActivationPending: pending, LastKnownGood: good, Revisions: revisions, Waiting: s.dir.Lock.Waiting()}
	if err := errors.Join(liveErr, pendingErr, goodErr, listErr); err != nil {
		now.Error = err.Error()
	}
	return now
}
