package opexec

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/backoff"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/internal/table"
)

// Internals
//
// Each call of Start, Do or TryLock is a claim. The scheduler orders the claims,
// with the index to tell it which conflict, and failures keeps the backoffs.
// These are plain data that know nothing of the Executor, which puts them under
// one mutex, supplies the time and calls the user's code with no lock held.
//
// Start's operation has a goroutine of its own, and Do's uses the caller's.
// Timers only expire failures and end backoffs. Whoever removes a claim also
// starts those that it held up, so a waiting Do wakes once, already running.

// Runner is the part of [Executor] that code which waits for its operations needs.
type Runner interface {
	Do(ctx context.Context, op Operation) error
}

// Locker is the part of [Executor] that code which works inline needs.
type Locker interface {
	TryLock(key Key, name string) (unlock func(), err error)
}

// Executor runs operations so that no two with conflicting keys overlap. It is
// safe for concurrent use, and needs neither starting nor closing.
type Executor struct {
	cfg Config

	mu       sync.Mutex // guards the fields below, and every claim until it runs
	sched    scheduler
	failures failures
	retries  table.Map[operationID, *retryQueue]
	expiry   alarm.Slot    // for the next expiry among failures
	idle     chan struct{} // made by Wait, and closed when nothing is running
}

// New returns an idle Executor.
func New(cfg Config) (*Executor, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	return &Executor{
		cfg:   cfg,
		sched: scheduler{maxRunning: cfg.MaxRunning, maxPerNode: cfg.MaxRunningPerNode},
		failures: failures{
			policy:  backoff.Policy{Initial: cfg.InitialBackoff, Max: cfg.MaxBackoff, NoJitter: cfg.NoJitter},
			keepFor: cfg.FailureExpiry,
			epoch:   cfg.Clock.Now(),
		},
	}, nil
}

// Start runs op in a new goroutine. It never waits: it refuses with an error
// that matches [ErrBusy] or, if nothing else is in the way, [ErrBackoff].
//
// The operation sees the values of ctx, but outlives it. Use [Handle.Cancel].
func (e *Executor) Start(ctx context.Context, op Operation) (*Handle, error) {
	if err := op.check(); err != nil {
		return nil, err
	}
	h := &Handle{claim: claim{operationID: operationID{op.Key, op.Name}}, parent: ctx}
	if err := e.tryAcquire(&h.claim, true); err != nil {
		return nil, err
	}
	if e.cfg.OperationTimeout > 0 {
		h.ctx, h.cancel = alarm.WithTimeout(context.WithoutCancel(ctx), e.cfg.Clock, e.cfg.OperationTimeout)
	}
	f := op.Func
	go func() { _ = e.run((*handleContext)(h), &h.claim, f, 0, h) }()
	return h, nil
}

// TryLock locks key for work that the caller does itself, or refuses with an
// error that matches [ErrBusy]. It neither heeds nor starts a backoff. The lock
// counts as a running operation until unlock is first called.
func (e *Executor) TryLock(key Key, name string) (unlock func(), err error) {
	if key.Volume == "" {
		return nil, errNoVolume
	}
	c := &claim{operationID: operationID{key, name}}
	if err := e.tryAcquire(c, false); err != nil {
		return nil, err
	}
	e.reportStart(c, 0)
	var once sync.Once
	return func() {
		once.Do(func() {
			e.reportFinish(c, nil)
			e.release(c, unlocked, nil, nil)
		})
	}, nil
}

// tryAcquire makes c run, or says what is in its way.
func (e *Executor) tryAcquire(c *claim, heedBackoff bool) error {
	e.mu.Lock()
	err := e.tryAcquireLocked(c, heedBackoff)
	e.mu.Unlock()
	if hook := e.cfg.Hooks.OnRefuse; hook != nil && err != nil {
		guard.Hook(e.cfg.Logger, "OnRefuse", func() { hook(c.name, err) })
	}
	return err
}

func (e *Executor) tryAcquireLocked(c *claim, heedBackoff bool) error {
	if err := e.sched.obstacle(c); err != nil {
		return err
	}
	now := e.cfg.Clock.Now()
	if heedBackoff {
		if f := e.failures.active(c.operationID, now); f != nil {
			return f.refusal()
		}
		e.failures.pin(c.operationID, now)
	}
	e.sched.add(c, now)
	return nil
}

// Forget clears the backoff of key and name, so that any Do that is waiting for
// it goes on. It does not touch an operation that is running.
func (e *Executor) Forget(key Key, name string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	id := operationID{key, name}
	now := e.cfg.Clock.Now()
	e.failures.clear(id)
	e.expireFailuresLocked(now)
	e.retryNextLocked(id, now)
}

// Wait returns nil as soon as no operation is running, whether or not any
// failed. It neither stops new ones nor waits for a Do that is backing off.
// Any number of goroutines may wait.
func (e *Executor) Wait(ctx context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.sched.running.Len() == 0 {
		return nil
	}
	if e.idle == nil {
		e.idle = make(chan struct{})
	}
	idle := e.idle
	e.mu.Unlock()
	select {
	case <-idle:
	case <-ctx.Done():
	}
	e.mu.Lock()
	if e.idle != idle { // it was closed, which wins a tie with ctx
		return nil
	}
	oldest := e.sched.running.Front().Value
	return fmt.Errorf("opexec: %w with %d in flight; the oldest, %v", ctx.Err(), e.sched.running.Len(), oldest.status())
}

// expireFailuresLocked drops the records that are due, and arms a timer for the rest.
func (e *Executor) expireFailuresLocked(now time.Time) {
	next, ok := e.failures.expire(now)
	if !ok {
		e.expiry.Stop()
		return
	}
	e.expiry.SetEarlier(e.cfg.Clock, next, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.expireFailuresLocked(e.cfg.Clock.Now())
	})
}
