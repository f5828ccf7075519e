package opexec

// Each call of Do, Start or TryLock is a claim. The scheduler orders the claims,
// and its index tells it which conflict. The Executor puts them and the backoffs
// under one mutex, and calls the user's code with no lock held.
//
// Whoever removes a claim also starts those that it held up. So a waiting Do
// wakes once, and is then already running.

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/alarm"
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
	cfg      Config
	start    time.Time
	observed bool // cfg has something that is told of each operation

	mu         sync.Mutex // guards the fields below, and every claim until it runs
	sched      scheduler
	failures   map[operationID]*failure
	idle       chan struct{} // made by Wait, and closed when nothing is running
	becameIdle sync.Cond     // the same, for a Wait that cannot give up
}

// New returns an idle Executor.
func New(cfg Config) (*Executor, error) {
	observed := cfg.Logger != nil || cfg.Trace != nil || cfg.Hooks.OnStart != nil || cfg.Hooks.OnFinish != nil
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	sched := scheduler{maxRunning: cfg.MaxRunning, maxPerNode: cfg.MaxRunningPerNode}
	sched.index.volumes, sched.nodes = map[string]volume{}, map[string]*node{}
	e := &Executor{cfg: cfg, start: cfg.Clock.Now(), observed: observed, sched: sched, failures: map[operationID]*failure{}}
	e.becameIdle.L = &e.mu
	return e, nil
}

// now is the time since New. That is half the cost of the wall clock, and does not step.
func (e *Executor) now() time.Duration { return e.cfg.Clock.Since(e.start) }

// Do waits until op may run, runs it once in the caller's goroutine, and
// returns its result. While op is backing off, Do has no place in line, and it
// joins the end of the line afterwards.
//
// If ctx ends first, op does not run. The error then wraps the context's, and says
// what was in the way. Locks are not reentrant, so that is also how a Do ends
// that is called from an operation with a conflicting key.
func (e *Executor) Do(ctx context.Context, op Operation) error {
	if err := op.check(); err != nil {
		return err
	}
	arrived := e.now()
	c := &claim{operationID: operationID{op.Key, op.Name}, since: arrived, waiter: new(waiter)}
	if err := e.acquire(ctx, c); err != nil {
		return err
	}
	if e.cfg.OperationTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = alarm.WithTimeout(ctx, e.cfg.Clock, e.cfg.OperationTimeout)
		defer cancel()
	}
	defer e.release(c, nil)
	e.run(ctx, c, op.Func, c.since-arrived)
	return c.err
}

// acquire returns nil once c is running.
func (e *Executor) acquire(ctx context.Context, c *claim) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.backOffLocked(c) {
		e.sched.add(c)
	}
	if !c.running {
		c.waiter.started = make(chan struct{})
		e.mu.Unlock()
		select {
		case <-c.waiter.started:
		case <-ctx.Done():
		}
		e.mu.Lock()
		c.since = e.now()
	}
	if ctx.Err() == nil {
		e.noteRunLocked(c)
		return nil
	}

	defer e.removeLocked(c)
	obstacle := e.obstacleLocked(c)
	if f := e.backoffLocked(c.operationID); f != nil && !c.pending.Queued() {
		obstacle = f.refusal(c.operationID)
	}
	if obstacle == nil || c.running {
		return fmt.Errorf("opexec: %w before %s began", ctx.Err(), describe(c.key, c.name))
	}
	return gaveUpError{ctx.Err(), obstacle}
}

// gaveUpError does not wrap the obstacle: ErrBusy and ErrBackoff are for calls that never wait.
type gaveUpError struct{ cause, obstacle error }

func (e gaveUpError) Unwrap() error { return e.cause }

func (e gaveUpError) Error() string {
	return fmt.Sprintf("opexec: %v: %s", e.cause, strings.TrimPrefix(e.obstacle.Error(), "opexec: "))
}

// Start runs op in a new goroutine. It never waits: it refuses with an error
// that matches [ErrBusy] or, if nothing else is in the way, [ErrBackoff]. A Do
// that waits for a conflicting key is in the way too.
//
// The operation sees the values of ctx, but outlives it. Use [Handle.Cancel].
func (e *Executor) Start(ctx context.Context, op Operation) (*Handle, error) {
	if err := op.check(); err != nil {
		return nil, err
	}
	h := &Handle{claim: claim{operationID: operationID{op.Key, op.Name}}, ctx: ctx}
	if err := e.tryAcquire(&h.claim, true); err != nil {
		return nil, err
	}
	if e.cfg.OperationTimeout > 0 {
		h.ctx, h.cancel = alarm.WithTimeout(context.WithoutCancel(ctx), e.cfg.Clock, e.cfg.OperationTimeout)
	}
	f := op.Func
	go func() {
		defer e.release(&h.claim, h)
		e.run((*handleContext)(h), &h.claim, f, 0)
	}()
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
	finish := e.observe(c, 0, 0)
	return sync.OnceFunc(func() {
		finish(nil)
		e.mu.Lock()
		defer e.mu.Unlock()
		e.removeLocked(c)
	}), nil
}

// tryAcquire makes c run, or says what is in its way.
func (e *Executor) tryAcquire(c *claim, heedBackoff bool) error {
	c.since = e.now()
	e.mu.Lock()
	err := e.obstacleLocked(c)
	if err == nil && heedBackoff && len(e.failures) > 0 {
		if f := e.backoffLocked(c.operationID); f != nil {
			err = f.refusal(c.operationID)
		} else {
			e.noteRunLocked(c)
		}
	}
	if err == nil {
		e.sched.add(c)
	}
	e.mu.Unlock()

	if hook := e.cfg.Hooks.OnRefuse; hook != nil && err != nil {
		guard.Hook(e.cfg.Logger, "OnRefuse", func() { hook(c.name, err) })
	}
	return err
}

// obstacleLocked says why c cannot run now, or why it is still waiting.
func (e *Executor) obstacleLocked(c *claim) error {
	if oldest := e.sched.index.oldestConflict(c.key); oldest != nil && oldest != c {
		return &BusyError{Key: c.key, Name: c.name, Blocker: e.status(oldest)}
	}
	if e.sched.full() {
		return limitError(c, "MaxRunning", e.cfg.MaxRunning)
	}
	if n, ok := e.sched.nodes[c.key.Node]; ok && n.taken == e.cfg.MaxRunningPerNode {
		return limitError(c, "MaxRunningPerNode", e.cfg.MaxRunningPerNode)
	}
	return nil
}

func limitError(c *claim, field string, limit int) error {
	return fmt.Errorf("%w: %s is blocked: %s (%d) is reached", ErrBusy, describe(c.key, c.name), field, limit)
}

// Wait returns nil as soon as no operation is running, whether or not any
// failed. It neither stops new ones nor waits for a Do that is backing off.
func (e *Executor) Wait(ctx context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.sched.running == 0 {
		return nil
	}
	if ctx.Done() == nil { // making a channel would add a tenth to a trivial operation
		e.becameIdle.Wait()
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
	oldest := e.sched.pending.Front().Value
	return fmt.Errorf("opexec: %w with %d in flight; the oldest, %v", ctx.Err(), e.sched.running, e.status(oldest))
}
