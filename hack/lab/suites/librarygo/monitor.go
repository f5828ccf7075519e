//go:build suite

// Package startupmonitor gives the tests of library-go's startup monitor a
// startupmonitor.Monitor and a staticpod.Store.
package startupmonitor

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	ours "github.com/podrig/podrig/startupmonitor"
)

// Locker goes unused, since a Store takes the installer's lock itself.
type Locker interface {
	Lock(context.Context) error
	Unlock() error
}

type ReadinessFunc func(ctx context.Context, revision int) (ready bool, reason, message string, err error)

func (f ReadinessFunc) IsReady(ctx context.Context, revision int) (bool, string, string, error) {
	return f(ctx, revision)
}

type monitor struct {
	check                     ReadinessFunc
	probeInterval, timeout    time.Duration
	manifestsPath, targetName string
	revision                  int
}

func newMonitor(check ReadinessFunc) *monitor { return &monitor{check: check} }

// tree has a copy of the test's live manifest, which is also the stored one.
func (m *monitor) tree() *tree {
	t := newTree(m.targetName)
	manifest := must(os.ReadFile(filepath.Join(m.manifestsPath, m.targetName+"-pod.yaml")))
	write(t.layout.LivePath(), manifest)
	write(t.storedPath(m.revision), manifest)
	return t
}

func (m *monitor) Run(ctx context.Context, _ Locker) (ready bool, reason, message string, err error) {
	cfg := ours.Config{Revision: m.revision, Timeout: m.timeout, PollPeriod: m.probeInterval, NoStabilityWindow: true}
	result, err := must(ours.New(m.tree().store, ours.FromReadinessChecker(m.check), cfg)).Run(ctx)
	return result.Outcome == ours.OutcomePromoted, result.Reason, result.Message, err
}

func (m *monitor) loadRootTargetPodAndExtractRevision() (int, error) {
	live, err := m.tree().store.Live(context.Background())
	return live.Revision, err
}

type (
	watcher interface {
		Run(context.Context, Locker) (ready bool, reason, message string, err error)
	}
	fallback interface {
		fallbackToPreviousRevision(reason, message string) error
		markRevisionGood(context.Context) error
	}
	suicider interface{ suicide(Locker) }
)

// run has a Monitor act on w's one answer, with a Store that reports to the test's fakes.
func run(ctx context.Context, lock Locker, w watcher, fb fallback, s suicider) error {
	answer := sync.OnceValues(func() (ours.Status, error) {
		ready, reason, message, err := w.Run(ctx, lock)
		return ours.Status{Revision: 2, Ready: ready, Reason: reason, Message: message}, err
	})
	checker := ours.CheckerFunc(func(context.Context, ours.Live) (ours.Status, error) { return answer() })

	t := newTree("target")
	for _, image := range []string{"old", "new"} {
		must(t.store.Install(context.Background(), usableManifest(image)))
	}
	store := reportingStore{t.store, fb, func() { s.suicide(lock) }}
	cfg := ours.Config{Timeout: time.Second, PollPeriod: 100 * time.Millisecond, NoStabilityWindow: true}
	_, err := must(ours.New(store, checker, cfg)).Run(ctx)
	return err
}

type reportingStore struct {
	ours.Store
	fallback fallback
	removed  func()
}

func (s reportingStore) Promote(ctx context.Context, watched ours.Live) error {
	_ = s.fallback.markRevisionGood(ctx) // the fake only records
	return s.Store.Promote(ctx, watched)
}

func (s reportingStore) FallBack(ctx context.Context, watched ours.Live, reason, message string) (ours.Live, error) {
	_ = s.fallback.fallbackToPreviousRevision(reason, message) // the fake only records
	return s.Store.FallBack(ctx, watched, reason, message)
}

func (s reportingStore) RemoveMonitor(ctx context.Context, live ours.Live) error {
	s.removed()
	return s.Store.RemoveMonitor(ctx, live)
}
