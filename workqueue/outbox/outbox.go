package outbox

// Internals
//
// schedule.go decides what is sent when, and this file carries that out. One
// goroutine at a time is the dispatcher: the caller of Run or, when there is none,
// of Flush. It starts a goroutine for each send, records the results, and calls the
// hooks and the logger. There is one lock, Outbox.mu, and no user code runs under it.

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/internal/overdue"
)

var (
	// ErrRejected is for a [Sender] to wrap when the peer is up and has refused this
	// one change. The key is retried as usual, but its failure never begins an outage,
	// and ends one. To give a change up instead, return nil.
	ErrRejected = errors.New("outbox: rejected")
	// ErrRunning is returned by a Run that finds another in progress.
	ErrRunning = errors.New("outbox: already running")
)

// maxErrorBytes limits the text of a failed send, which may quote the peer.
const maxErrorBytes = 4 << 10

// Change is the latest that is known of a key.
type Change[K comparable, V any] struct {
	Key     K
	Value   V // zero if Deleted
	Deleted bool
}

// Sender delivers changes to the peer.
type Sender[K comparable, V any] interface {
	// Send returns nil once the peer has the change. It is called concurrently for
	// different keys, and has to return when ctx ends. A panic counts as an error.
	Send(ctx context.Context, change Change[K, V]) error
}

// SenderFunc is a function as a [Sender].
type SenderFunc[K comparable, V any] func(ctx context.Context, change Change[K, V]) error

// Send calls f.
func (f SenderFunc[K, V]) Send(ctx context.Context, change Change[K, V]) error { return f(ctx, change) }

// Producer is the part of an [Outbox] that producers use.
type Producer[K comparable, V any] interface {
	Put(key K, value V)
	Delete(key K)
}

var _ Producer[string, int] = (*Outbox[string, int])(nil)

// Outbox holds changes until they are delivered. It is safe for concurrent use.
type Outbox[K comparable, V any] struct {
	sender     Sender[K, V]
	cfg        Config
	start      time.Time
	calls      *overdue.Tracker
	running    atomic.Bool   // a Run is in progress
	dispatcher chan struct{} // a semaphore of one, which the dispatcher holds
	wake       chan struct{} // tells the dispatcher to look at the schedule again

	// mu guards the fields below.
	mu       sync.Mutex
	schedule schedule[K, V]
	emptied  chan struct{} // closed when the last key is delivered; nil until a Flush waits
}

// New returns an empty outbox. Nothing is sent until Run or Flush is called.
func New[K comparable, V any](sender Sender[K, V], cfg Config) (*Outbox[K, V], error) {
	if f, isFunc := sender.(SenderFunc[K, V]); sender == nil || isFunc && f == nil {
		return nil, errors.New("outbox: sender is nil")
	}
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	return &Outbox[K, V]{
		sender:     sender,
		cfg:        cfg,
		start:      cfg.Clock.Now(),
		calls:      overdue.NewTracker(cfg.Clock, cfg.Logger),
		dispatcher: make(chan struct{}, 1),
		wake:       make(chan struct{}, 1),
		schedule:   newSchedule[K, V](cfg),
	}, nil
}

// Put makes value the next thing to be sent for key. It is not copied, so do not
// change what it points to.
func (o *Outbox[K, V]) Put(key K, value V) { o.put(Change[K, V]{Key: key, Value: value}) }

// Delete makes a deletion the next thing to be sent for key. It is sent even if no
// value was, since the peer may know the key from an earlier process.
func (o *Outbox[K, V]) Delete(key K) { o.put(Change[K, V]{Key: key, Deleted: true}) }

func (o *Outbox[K, V]) put(change Change[K, V]) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.schedule.put(change)
	o.wakeDispatcher()
}

func (o *Outbox[K, V]) wakeDispatcher() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// Run sends until ctx ends, waits for the sends in progress, and returns nil. What
// is undelivered stays for Flush or for another Run.
func (o *Outbox[K, V]) Run(ctx context.Context) error {
	wasRunning := o.running.Swap(true)
	if wasRunning {
		return ErrRunning
	}
	defer o.running.Store(false)
	o.dispatch(ctx, nil)
	return nil
}

// Flush cuts the present backoffs short, and returns nil at the first moment at
// which every change is delivered. If no Run is in progress, it sends them itself.
//
// If ctx ends first, it returns the undelivered changes in no order, with an error
// that wraps ctx's. They stay in the outbox. One that was being sent may have arrived.
func (o *Outbox[K, V]) Flush(ctx context.Context) (undelivered []Change[K, V], err error) {
	emptied := o.beginFlush()
	if emptied == nil { //planted:flush-returns-early
		return nil, nil
	}
	o.dispatch(ctx, emptied)

	o.mu.Lock()
	defer o.mu.Unlock()
	if isClosed(emptied) {
		return nil, nil
	}
	for _, e := range o.schedule.entries {
		undelivered = append(undelivered, e.latest)
	}
	return undelivered, fmt.Errorf("outbox: flushing, with %d undelivered: %w", len(undelivered), ctx.Err())
}

// beginFlush returns nil if there is nothing to deliver.
func (o *Outbox[K, V]) beginFlush() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.schedule.entries) == 0 {
		return nil
	}
	o.schedule.skipBackoffs(o.now())
	o.wakeDispatcher()
	if o.emptied == nil {
		o.emptied = make(chan struct{})
	}
	return o.emptied
}

// result is how an attempt ended.
type result[K comparable, V any] struct {
	attempt  attempt[K, V]
	took     time.Duration
	err      error
	rejected bool // err wraps ErrRejected
	cutShort bool // it failed after the dispatcher's context had ended
}

// dispatch waits to become the dispatcher, and sends until ctx ends or stop is closed.
func (o *Outbox[K, V]) dispatch(ctx context.Context, stop <-chan struct{}) {
	select {
	case o.dispatcher <- struct{}{}:
		defer func() { <-o.dispatcher }()
	case <-stop:
		return
	case <-ctx.Done():
		return
	}

	results := make(chan result[K, V])
	sending := 0
	defer func() {
		for range sending {
			o.record(<-results)
		}
	}()
	var timer alarm.Slot
	defer timer.Stop()

	for ctx.Err() == nil && !isClosed(stop) {
		attempts, nextAt := o.beginDue()
		for _, a := range attempts {
			sending++
			go o.send(ctx, a, results)
		}
		if nextAt != never {
			timer.Set(o.cfg.Clock, o.start.Add(nextAt), o.wakeDispatcher)
		}
		select {
		case r := <-results:
			sending--
			o.record(r)
		case <-o.wake:
		case <-ctx.Done():
		}
	}
}

// beginDue begins the attempts that are due, and says when the next will be.
func (o *Outbox[K, V]) beginDue() (attempts []attempt[K, V], nextAt time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	now := o.now()
	for {
		e, at := o.schedule.next(now)
		if e == nil || at > now {
			return attempts, at
		}
		attempts = append(attempts, o.schedule.begin(e))
	}
}

func (o *Outbox[K, V]) send(ctx context.Context, a attempt[K, V], results chan<- result[K, V]) {
	began := o.now()
	guard.Run(func() error {
		end := o.calls.Begin("outbox.Send", o.cfg.SendTimeout, slog.Any("key", a.change.Key))
		defer end()
		ctx, cancel := alarm.WithTimeout(ctx, o.cfg.Clock, o.cfg.SendTimeout)
		defer cancel()
		return o.sender.Send(ctx, a.change)
	}, func(err error) {
		results <- result[K, V]{
			attempt:  a,
			took:     max(o.now()-began, 0),
			err:      bounded.Error(err, maxErrorBytes),
			rejected: errors.Is(err, ErrRejected),
			cutShort: err != nil && ctx.Err() != nil,
		}
	})
}

// record tells the schedule of a result, and then the log and the hooks.
func (o *Outbox[K, V]) record(r result[K, V]) {
	wasDown, down := o.apply(r)
	log, hooks := o.cfg.Logger, o.cfg.Hooks
	if r.err != nil && (!r.cutShort || errors.As(r.err, new(*guard.PanicError))) {
		log.Warn("send failed", "key", r.attempt.change.Key, "err", r.err)
	}
	if hooks.OnSend != nil {
		guard.Hook(log, "OnSend", func() { hooks.OnSend(r.took, r.err) })
	}
	if down == wasDown {
		return
	}
	if down {
		log.Warn("the peer is down; probing it with one send at a time")
	} else {
		log.Info("the peer is back")
	}
	if hooks.OnOutage != nil {
		guard.Hook(log, "OnOutage", func() { hooks.OnOutage(down) })
	}
}

// apply reports whether there was an outage before the result, and after it.
func (o *Outbox[K, V]) apply(r result[K, V]) (wasDown, down bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	wasDown = o.schedule.outage != nil
	switch {
	case r.err == nil:
		o.schedule.succeed(r.attempt, o.now())
	case r.cutShort:
		o.schedule.abandon(r.attempt, o.now())
	default:
		o.schedule.fail(r.attempt, o.now(), r.err, r.rejected)
	}
	if len(o.schedule.entries) == 0 && o.emptied != nil {
		close(o.emptied)
		o.emptied = nil
	}
	return wasDown, o.schedule.outage != nil
}

func (o *Outbox[K, V]) now() time.Duration { return o.cfg.Clock.Since(o.start) }

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
