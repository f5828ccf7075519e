// Package clientgo lets code that is built on client-go keep its clock. Its subpackage
// workqueue has client-go's queues.
//
//	queue, err := workqueue.New(workqueue.Config[string]{Clock: clientgo.Clock(fakeClock)})
package clientgo

import (
	"context"
	"time"

	"github.com/benbjohnson/clock"
	kubeclock "k8s.io/utils/clock"

	"github.com/podrig/podrig/internal/alarm"
)

// Clock adapts a clock of k8s.io/utils, such as a FakeClock, for the Clock field of any
// Config in podrig. Nil gives the real clock.
//
// A Step starts the timers that are due, each in its own goroutine, and does not wait
// for them. In a test, follow it with synctest.Wait, or wait for the effect.
//
// Unless c is the real clock, the result's AfterFunc, Timer and Ticker panic: they return
// structs whose Stop and Reset no other package can implement. podrig does not call them.
func Clock(c kubeclock.Clock) clock.Clock {
	switch c.(type) {
	case nil, kubeclock.RealClock, *kubeclock.RealClock:
		return clock.New()
	}
	return &adapter{c}
}

type adapter struct{ kubeclock.Clock }

var _ alarm.Scheduler = (*adapter)(nil)

func (a *adapter) Until(t time.Time) time.Duration { return t.Sub(a.Now()) }

func (a *adapter) WithDeadline(ctx context.Context, t time.Time) (context.Context, context.CancelFunc) {
	return alarm.WithDeadline(ctx, a, t)
}

func (a *adapter) WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	return alarm.WithTimeout(ctx, a, d)
}

const noTimers = "clientgo: an adapted clock has no AfterFunc, Timer or Ticker; call those of the original"

func (*adapter) AfterFunc(time.Duration, func()) *clock.Timer { panic(noTimers) }
func (*adapter) Timer(time.Duration) *clock.Timer             { panic(noTimers) }
func (*adapter) Ticker(time.Duration) *clock.Ticker           { panic(noTimers) }

// Schedule is how podrig arms its timers.
func (a *adapter) Schedule(deadline time.Time, f func()) alarm.Stopper {
	_, isFake := a.Clock.(interface{ Step(time.Duration) })
	for {
		delay := a.Until(deadline)
		if delay <= 0 {
			return time.AfterFunc(0, f) // a fake would keep it until the next Step
		}
		timer := a.afterFunc(delay, f)
		// A fake that was stepped between the two calls armed the timer too late.
		if !isFake || a.Until(deadline) == delay || !timer.Stop() {
			return timer
		}
	}
}

func (a *adapter) afterFunc(delay time.Duration, f func()) alarm.Stopper {
	if c, ok := a.Clock.(kubeclock.WithDelayedExecution); ok {
		return c.AfterFunc(delay, func() { go f() }) // a FakeClock calls this with its lock held
	}
	timer := a.NewTimer(delay)
	stopped := make(chan struct{})
	go func() {
		select {
		case <-timer.C():
			f()
		case <-stopped:
		}
	}()
	return watchedTimer{timer, stopped}
}

// watchedTimer is a timer with a goroutine that waits for it.
type watchedTimer struct {
	timer   kubeclock.Timer
	stopped chan struct{}
}

func (t watchedTimer) Stop() bool {
	wasPending := t.timer.Stop() // true at most once
	if wasPending {
		close(t.stopped)
	}
	return wasPending
}
