package opexec

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/backoff"
	"github.com/podrig/podrig/internal/guard"
)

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

	mu       sync.Mutex
	sched    scheduler
	failures failures
	sweep    alarm.Slot // for the next expiry among failures
	idle     sync.Cond  // for Wait; a channel would be made anew for each lull
	lulls    uint64     // how often the last running operation has ended
}

// New returns an idle Executor.
func New(cfg Config) (*Executor, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	e := &Executor{cfg: cfg}
	e.idle.L = &e.mu
	e.failures = failures{
		policy:  backoff.Policy{Initial: cfg.InitialBackoff, Max: cfg.MaxBackoff, NoJitter: cfg.NoJitter},
		keepFor: cfg.FailureExpiry,
		epoch:   cfg.Clock.Now(),
	}
	e.sched = scheduler{
		maxRunning: cfg.MaxRunning,
		maxPerNode: cfg.MaxRunningPerNode,
		backingOff: func(c *claim, now time.Time) bool { return e.failures.active(c, now) != nil },
	}
	return e, nil
}

// Start runs op in a new goroutine. It never waits: it refuses with an error
// that matches [ErrBusy] or, if nothing else is in the way, [ErrBackoff].
//
// The operation sees the values of ctx, but outlives it. Use [Handle.Cancel].
func (e *Executor) Start(ctx context.Context, op Operation) (*Handle, error) {
	if err := op.check(); err != nil {
		return nil, err
	}
	h := &Handle{claim: claim{key: op.Key, name: op.Name}, parent: ctx}
	if err := e.tryAdmit(&h.claim, true); err != nil {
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
	c := &claim{key: key, name: name}
	if err := e.tryAdmit(c, false); err != nil {
		return nil, err
	}
	var once sync.Once
	release := func() {
		once.Do(func() {
			defer e.release(c, inline, nil, nil)
			e.reportFinish(c, nil)
		})
	}
	if hook := e.cfg.Hooks.OnStart; hook != nil {
		guard.Run(func() error { hook(name, 0); return nil }, func(panicked error) {
			if err = panicked; err != nil {
				release()
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return release, nil
}

func (e *Executor) tryAdmit(c *claim, heedBackoff bool) error {
	e.mu.Lock()
	now := e.cfg.Clock.Now()
	err := e.sched.obstacle(c)
	if err == nil && heedBackoff {
		if f := e.failures.active(c, now); f != nil {
			err = f.refusal()
		} else {
			e.failures.pin(c, now)
		}
	}
	if err == nil {
		e.sched.admit(c, now)
	}
	e.mu.Unlock()
	if hook := e.cfg.Hooks.OnRefuse; hook != nil && err != nil {
		hook(c.name, err)
	}
	return err
}

// Forget clears the backoff of key and name, and wakes any Do that is sitting
// it out. It does not touch an operation that is running.
func (e *Executor) Forget(key Key, name string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.failures.clear(failureID{key, name})
	e.expireFailures(e.cfg.Clock.Now())
}

// Wait returns nil as soon as no operation is running, whether or not any
// failed. It neither stops new ones nor waits for a Do that is sitting out a
// backoff. Any number of goroutines may wait.
func (e *Executor) Wait(ctx context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.sched.running == 0 {
		return nil
	}
	if ctx.Done() != nil { // AfterFunc allocates even for a context that cannot end
		defer context.AfterFunc(ctx, func() {
			e.mu.Lock()
			defer e.mu.Unlock()
			e.idle.Broadcast()
		})()
	}
	for lulls := e.lulls; ctx.Err() == nil; {
		if e.idle.Wait(); e.lulls != lulls {
			return nil
		}
	}
	var oldest *claim
	for c := range e.sched.index.all() {
		if c.running && (oldest == nil || c.seq < oldest.seq) {
			oldest = c
		}
	}
	return fmt.Errorf("opexec: %w with %d in flight; the oldest, %v", ctx.Err(), e.sched.running, oldest.status())
}

// expireFailures drops the records that are due, and arms a timer for the rest.
// The caller holds e.mu.
func (e *Executor) expireFailures(now time.Time) {
	next, ok := e.failures.expire(now)
	if !ok {
		e.sweep.Stop()
		return
	}
	e.sweep.SetEarlier(e.cfg.Clock, next, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.expireFailures(e.cfg.Clock.Now())
	})
}
