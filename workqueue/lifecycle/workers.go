package lifecycle

import (
	"context"
	"errors"
	"sync"
	"time"
)

var (
	// ErrRunning is returned by a Run that finds another in progress.
	ErrRunning = errors.New("lifecycle: already running")
	// ErrSuperseded is the cause with which a termination cancels a Sync, and an
	// earlier deadline a Terminating.
	ErrSuperseded = errors.New("lifecycle: call superseded by a termination")
)

// Updater is the part of [Workers] that feeds it.
type Updater[K comparable, V any] interface {
	Update(key K, value V)
	Wake(key K) bool
	WakeAll()
	Terminate(key K, grace time.Duration)
	TerminateWith(key K, value V, grace time.Duration)
	Stop(key K, grace time.Duration, cause error) (wait func(context.Context) error)
	Phase(key K) Phase
	Wait(ctx context.Context, key K) error
}

// Internals
//
// Each key has an entry, whose changes of phase are all in entry.go. Whatever changes
// an entry ends with scheduleLocked, which starts its next call or arms its timer.
// A call has a goroutine of its own (call.go), which applies the result and
// schedules again. There is no other goroutine: Run only lends its context to the
// calls. There is one lock, and no user code runs under it.

// Workers takes keys through their phases. It is safe for concurrent use.
type Workers[K comparable, V any] struct {
	handler Handler[K, V]
	cfg     Config[K, V]
	calls   sync.WaitGroup

	mu           sync.Mutex // guards the fields below, and every entry and claim
	running      bool
	returned     chan struct{}   // closed when the latest Run has returned; nil before the first
	ctx          context.Context // Run's; nil while no call may start
	shuttingDown bool
	entries      map[K]*entry[K, V]
	names        map[string]*claims[K, V]
	seq          uint64           // of the newest entry
	desired      map[K]*update[V] // the last Replace's set; never changed, so it can be read unlocked
}

// New returns Workers that accept keys at once, and call handler during Run.
func New[K comparable, V any](handler Handler[K, V], cfg Config[K, V]) (*Workers[K, V], error) {
	if handler == nil {
		return nil, errors.New("lifecycle: the handler is nil")
	}
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	return &Workers[K, V]{handler: handler, cfg: cfg, entries: map[K]*entry[K, V]{}, names: map[string]*claims[K, V]{}}, nil
}

// Run calls the handler until ctx ends, then cancels the calls in progress, waits
// for them and returns nil. It terminates nothing: keys keep their phases, and
// another Run carries on with them.
func (w *Workers[K, V]) Run(ctx context.Context) error {
	w.mu.Lock()
	if w.running {
		w.mu.Unlock()
		return ErrRunning
	}
	w.running = true
	w.ctx = ctx
	w.returned = make(chan struct{})
	defer close(w.returned)
	for _, e := range w.oldestFirstLocked() {
		w.scheduleLocked(e)
	}
	w.mu.Unlock()

	<-ctx.Done()
	w.mu.Lock()
	w.ctx = nil
	for _, e := range w.entries {
		e.timer.Stop()
	}
	w.mu.Unlock()

	w.calls.Wait()
	w.mu.Lock()
	w.running = false
	w.mu.Unlock()
	return nil
}

// Update sets the value of key and has it synced. It does not cancel a running
// Sync. A key that is terminating starts again, with value, once it has ended.
// After Shutdown it only changes the value of a key that is still syncing.
func (w *Workers[K, V]) Update(key K, value V) {
	u := w.newUpdate(key, value)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.updateLocked(key, u)
}

// Wake has key called again with its present value, as a runtime event should.
// It never creates a key. For one that is terminating, it only cuts a backoff
// short. It reports whether the key is known.
func (w *Workers[K, V]) Wake(key K) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	e, known := w.entries[key]
	if known {
		e.dirty = true
		w.scheduleLocked(e)
	}
	return known
}

// WakeAll is Wake of every key, for when events were missed.
func (w *Workers[K, V]) WakeAll() {
	for key := range w.All() {
		w.Wake(key)
	}
}

// Phase returns where key stands.
func (w *Workers[K, V]) Phase(key K) Phase {
	w.mu.Lock()
	defer w.mu.Unlock()
	if e, known := w.entries[key]; known {
		return e.phase
	}
	return PhaseAbsent
}

// Get returns the value that key's next call would have, and whether there is
// one. Until a terminating key has ended, that is the value that it ends with.
func (w *Workers[K, V]) Get(key K) (value V, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if e, known := w.entries[key]; known {
		return e.value, e.hasValue
	}
	return value, false
}

// newUpdate runs user code, so it comes before the lock.
func (w *Workers[K, V]) newUpdate(key K, value V) update[V] {
	u := update[V]{value: value, grace: defaultGrace}
	if w.cfg.ExclusiveName != nil {
		u.name = w.cfg.ExclusiveName(key, value)
	}
	if w.cfg.Grace != nil {
		u.grace = w.cfg.Grace(key, value)
	}
	return u
}
