//go:build unix

package process

// Internals
//
// A Runtime holds pods, and a pod holds instances. All that is done to an instance's
// processes is done by its supervisor (internal/supervisor). Each running instance has a
// goroutine, watch, which holds a connection to the supervisor and publishes the exit
// when that ends. Nothing else changes an instance's state.
//
// An instance is recorded before its supervisor starts, and the supervisor records that it
// starts the command before it does. So either can die at any moment, and the next Open
// knows what may have run.
//
// Lock order: pod.busy, Runtime.mu. Runtime.mu is never held during a system call, so List
// and Inspect do not wait for a disk.

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/podrig/podrig/eviction/hoststats"
	"github.com/podrig/podrig/internal/flock"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
)

// ErrClosed is returned by a call that would change a Runtime after Close.
var ErrClosed = errors.New("process: the runtime is closed")

// Controller is the part of a [Runtime] that a pod's worker uses to change it.
type Controller interface {
	Start(ctx context.Context, pod pleg.PodID, c Container) (id string, err error)
	Stop(ctx context.Context, id string, grace time.Duration) error
	StopPod(ctx context.Context, pod pleg.PodID, grace time.Duration) error
	Remove(ctx context.Context, id string) error
	RemovePod(ctx context.Context, pod pleg.PodID) error
}

var (
	_ Controller                = (*Runtime)(nil)
	_ podrun.Runtime[Container] = (*Runtime)(nil)
)

// Runtime runs containers as processes. It is a [podrun.Runtime], a [pleg.Runtime] and
// a [pleg.Watcher], and is safe for concurrent use.
type Runtime struct {
	cfg    Config
	dir    string
	owner  string // names dir in cgroups
	lock   *flock.Lock
	host   *hoststats.Observer // nil where the system has none
	cgroup cgroup              // the parent of the pods' cgroups

	closing    context.Context // ends when Close is called
	beginClose context.CancelFunc
	close      func() error
	calls      sync.WaitGroup // the calls that Close waits for
	watches    sync.WaitGroup

	// mu guards the maps, each pod's users and instances, and each instance's status.
	mu        sync.Mutex
	pods      map[pleg.PodID]*pod
	instances map[string]*instance // by ID
	watchers  map[*func(pleg.PodID)]struct{}
}

// pod is in Runtime.pods while it has users or instances.
type pod struct {
	// busy guards the pod's folder and cgroup, and its attempt numbers. It is held
	// through each start and removal.
	busy      sync.Mutex
	users     int         // the calls that hold busy or wait for it
	instances []*instance // oldest first
}

// Open returns the Runtime that keeps its records and logs in dir, which it creates.
// Give it the same one after a restart. It deletes nothing there that it did not make. One
// Runtime has a folder at a time: Open waits up to 10 s for the last one to let go. ctx
// bounds only the opening. The caller calls [Runtime.Close].
func Open(ctx context.Context, dir string, cfg Config) (*Runtime, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	if dir == "" {
		return nil, errors.New("process: Open needs a folder")
	}
	r := &Runtime{
		cfg:       cfg,
		pods:      map[pleg.PodID]*pod{},
		instances: map[string]*instance{},
		watchers:  map[*func(pleg.PodID)]struct{}{},
	}
	r.closing, r.beginClose = context.WithCancel(context.Background())
	r.close = sync.OnceValue(r.shutDown)
	if err := r.open(ctx, dir); err != nil {
		return nil, fmt.Errorf("process: opening %s: %w", dir, errors.Join(err, r.Close()))
	}
	return r, nil
}

func (r *Runtime) open(ctx context.Context, dir string) (err error) {
	if r.dir, err = makeFolder(dir); err != nil {
		return err
	}
	sum := sha256.Sum256([]byte(r.dir))
	r.owner = hex.EncodeToString(sum[:8])
	err = retry(ctx, flock.ErrHeld, func() (err error) {
		r.lock, err = flock.Try(filepath.Join(r.dir, "lock"))
		return err
	})
	if err != nil {
		return fmt.Errorf("locking the folder, which another agent may be using: %w", err)
	}
	if r.cgroup, err = openCgroup(r.cfg, "podrig-"+r.owner); err != nil {
		return err
	}
	if r.host, err = hoststats.New(hoststats.Config{NodeFS: r.dir, CacheAsUsed: r.cfg.CacheAsUsed}); err != nil {
		r.cfg.Logger.Warn("cannot observe this machine, so no pod is evicted", "err", err)
	}
	return r.restore(ctx)
}

// makeFolder returns a path that is the same however dir was spelled.
func makeFolder(dir string) (string, error) {
	if err := os.MkdirAll(filepath.Join(dir, recordsFolder), 0o700); err != nil {
		return "", err
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

// patience bounds a wait for processes that were sent SIGKILL. One that is stuck in
// the kernel may never end.
const patience = 10 * time.Second

// retry calls try for as long as it fails with temporary, up to patience.
func retry(ctx context.Context, temporary error, try func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := try()
		if !errors.Is(err, temporary) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", err, ctx.Err())
		}
	}
}

// PodsOutliveAgent implements [podrun.Durable]. It is [Config.Adopt].
func (r *Runtime) PodsOutliveAgent() bool { return r.cfg.Adopt }

// Close kills every container or, with [Config.Adopt], leaves them to the next agent.
// To give them a grace period, stop them first. Close deletes no logs. Without Adopt, the
// next Open deletes those in its folder, but not those in a [Container.LogDir].
func (r *Runtime) Close() error { return r.close() }

// shutDown also undoes an Open that failed halfway.
func (r *Runtime) shutDown() error {
	r.mu.Lock()
	r.beginClose() // under the lock, so that no call begins after it
	r.mu.Unlock()
	r.calls.Wait()

	var errs []error
	if !r.cfg.Adopt {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		errs = append(errs, stop(ctx, r.all(), 0))
	}
	for _, in := range r.all() {
		if in.conn != nil {
			in.conn.Close()
		}
	}
	r.watches.Wait()
	if r.cfg.Adopt {
		_ = os.Remove(string(r.cgroup)) // it stays while it has pods
	} else {
		errs = append(errs, r.cgroup.destroy(context.Background()))
	}
	if r.lock != nil {
		errs = append(errs, r.lock.Close())
	}
	return errors.Join(errs...)
}

// begin admits a call that Close has to wait for. The context that it returns also
// ends when Close is called.
func (r *Runtime) begin(ctx context.Context) (_ context.Context, end func(), _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closing.Err() != nil {
		return nil, nil, ErrClosed
	}
	r.calls.Add(1)
	ctx, cancel := context.WithCancelCause(ctx)
	unhook := context.AfterFunc(r.closing, func() { cancel(ErrClosed) })
	return ctx, func() {
		unhook()
		cancel(nil)
		r.calls.Done()
	}, nil
}

// lockPod waits until no other call starts or removes anything in the pod.
func (r *Runtime) lockPod(id pleg.PodID) (unlock func()) {
	r.mu.Lock()
	p := r.podLocked(id)
	p.users++
	r.mu.Unlock()
	p.busy.Lock()
	return func() {
		p.busy.Unlock()
		r.mu.Lock()
		defer r.mu.Unlock()
		p.users--
		if p.users == 0 && len(p.instances) == 0 {
			delete(r.pods, id)
		}
	}
}

// podLocked returns the pod, which it adds if need be.
func (r *Runtime) podLocked(id pleg.PodID) *pod {
	if r.pods[id] == nil {
		r.pods[id] = &pod{}
	}
	return r.pods[id]
}
