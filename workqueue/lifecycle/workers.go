package lifecycle

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/table"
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
	Stop(key K, grace time.Duration) (wait func(context.Context) error)
	Phase(key K) Phase
	Wait(ctx context.Context, key K) error
}

// Workers takes keys through their phases. It is safe for concurrent use.
type Workers[K comparable, V any] struct {
	handler Handler[K, V]
	cfg     Config[K, V]
	calls   sync.WaitGroup

	mu      sync.Mutex
	running bool
	ctx     context.Context // Run's; nil while no call may start
	lives   table.Map[K, *life[K, V]]
	names   table.Map[string, *claims]
	seq     uint64
}

// New returns Workers that accept keys at once, and call handler during Run.
func New[K comparable, V any](handler Handler[K, V], cfg Config[K, V]) (*Workers[K, V], error) {
	if handler == nil {
		return nil, errors.New("lifecycle: the handler is nil")
	}
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	return &Workers[K, V]{handler: handler, cfg: cfg}, nil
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
	w.running, w.ctx = true, ctx
	for _, l := range w.inOrder() {
		w.advance(l)
	}
	w.mu.Unlock()

	<-ctx.Done()
	w.mu.Lock()
	w.ctx = nil
	for _, l := range w.lives.All() {
		l.timer.Stop()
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
func (w *Workers[K, V]) Update(key K, value V) {
	u := w.named(key, value)
	w.mu.Lock()
	defer w.mu.Unlock()
	l, known := w.lives.Get(key)
	switch {
	case !known:
		w.start(key, u)
	case l.phase == PhaseWaiting:
		l.value = value
		if u.name != l.name {
			w.release(l)
			w.request(l, u.name)
		}
	case l.phase == PhaseSyncing:
		l.value, l.updated, l.asked = value, true, true
		w.advance(l)
	default:
		l.successor = &update[V]{value, u.name}
	}
}

// Wake has key called again with its present value, as a runtime event should.
// It never creates a key. For one that is terminating, it only cuts a backoff
// short. It reports whether the key is known.
func (w *Workers[K, V]) Wake(key K) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	l, known := w.lives.Get(key)
	if known {
		l.asked = true
		w.advance(l)
	}
	return known
}

// WakeAll is Wake of every key, for when events were missed.
func (w *Workers[K, V]) WakeAll() {
	for key := range w.All() {
		w.Wake(key)
	}
}

// Terminate ends key, with a deadline of grace from now unless it has an earlier
// one. A negative grace is zero. It also drops an update that was waiting to
// create the key again.
//
// A key that was never synced, or is unknown, goes through Terminating and
// Terminated all the same, since an earlier process may have left something
// running. See [Call.Synced] and [Call.HasValue].
func (w *Workers[K, V]) Terminate(key K, grace time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	l := w.lifeOf(key)
	l.successor = nil
	w.terminate(l, grace)
}

// TerminateWith is Terminate with a last value, such as that of a pod found
// running after a restart. Through it, an unknown key holds its exclusive name
// until it has ended. A key that is already terminating with a value keeps that.
func (w *Workers[K, V]) TerminateWith(key K, value V, grace time.Duration) {
	u := w.named(key, value)
	w.mu.Lock()
	defer w.mu.Unlock()
	l := w.lifeOf(key)
	if !l.hasValue || l.phase == PhaseWaiting {
		w.seize(l, u.name)
	}
	if !l.hasValue || !l.ending() {
		l.value, l.hasValue = value, true
	}
	l.successor = nil
	w.terminate(l, grace)
}

// Phase returns where key stands.
func (w *Workers[K, V]) Phase(key K) Phase {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l, known := w.lives.Get(key); known {
		return l.phase
	}
	return PhaseAbsent
}

// Get returns the value that key's next call would have, and whether there is
// one. Until a terminating key has ended, that is the value of its old life.
func (w *Workers[K, V]) Get(key K) (value V, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l, known := w.lives.Get(key); known {
		return l.value, l.hasValue
	}
	return value, false
}

// named runs user code, so it comes before the lock.
func (w *Workers[K, V]) named(key K, value V) update[V] {
	if w.cfg.ExclusiveName == nil {
		return update[V]{value: value}
	}
	return update[V]{value, w.cfg.ExclusiveName(key, value)}
}
