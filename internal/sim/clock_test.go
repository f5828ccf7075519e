package sim

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/alarm"
)

var (
	steppedForward = newEvent("clock stepped forward")
	steppedBack    = newEvent("clock stepped back")
)

// nodeClock is the bubble's time, with two things added. Its wall reading can step
// while its monotonic reading does not, as on a real machine. And the seed orders
// the timers that are due together, which synctest would fire in a random order.
type nodeClock struct {
	clock.Clock
	seed   uint64
	began  time.Time    // by the bubble's clock
	offset atomic.Int64 // of the wall reading, in nanoseconds

	mu       sync.Mutex // guards instants, and all that they point to
	instants map[time.Duration]*instant
}

// instant is the timers that are due at one time.
type instant struct {
	timer  *time.Timer
	timers []*nodeTimer
	live   int // those that have not been stopped
}

type nodeTimer struct {
	clock *nodeClock
	due   time.Duration
	fire  func() // nil once it has fired or been stopped
}

// realTime is taken outside any bubble, and so has a monotonic reading.
var realTime = time.Now()

func newNodeClock(seed uint64) *nodeClock {
	return &nodeClock{Clock: clock.New(), seed: seed, began: time.Now(), instants: map[time.Duration]*instant{}}
}

func (c *nodeClock) elapsed() time.Duration { return time.Since(c.began) }

// Now writes the monotonic reading itself, since package time cannot set it apart
// from the wall reading. TestNodeClock notices if the layout of a Time changes.
func (c *nodeClock) Now() time.Time {
	inBubble := time.Now()
	wall := inBubble.Add(time.Duration(c.offset.Load()))
	now := realTime.Add(wall.Sub(realTime))
	(*struct{ wall, monotonic int64 })(unsafe.Pointer(&now)).monotonic = int64(inBubble.Sub(c.began))
	return now
}

func (c *nodeClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
func (c *nodeClock) Until(t time.Time) time.Duration { return t.Sub(c.Now()) }

// Schedule makes the clock an alarm.Scheduler.
func (c *nodeClock) Schedule(deadline time.Time, f func()) alarm.Stopper {
	delay := c.Until(deadline)
	t := &nodeTimer{clock: c, due: c.elapsed() + delay, fire: f}
	c.mu.Lock()
	defer c.mu.Unlock()
	in := c.instants[t.due]
	if in == nil {
		in = &instant{timer: time.AfterFunc(delay, func() { c.fire(t.due) })}
		c.instants[t.due] = in
	}
	in.timers = append(in.timers, t)
	in.live++
	return t
}

func (c *nodeClock) fire(due time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	in := c.instants[due]
	if in == nil {
		return
	}
	delete(c.instants, due)
	timers := slices.DeleteFunc(in.timers, func(t *nodeTimer) bool { return t.fire == nil })
	rand.New(rand.NewPCG(c.seed, uint64(due))).Shuffle(len(timers), func(i, j int) { timers[i], timers[j] = timers[j], timers[i] })
	for _, t := range timers {
		go t.fire()
		t.fire = nil
	}
}

func (t *nodeTimer) Stop() bool {
	c := t.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	if t.fire == nil {
		return false
	}
	t.fire = nil
	in := c.instants[t.due]
	in.live--
	if in.live == 0 {
		in.timer.Stop()
		delete(c.instants, t.due)
	}
	return true
}

// wallClock dates things as another process does, with no monotonic reading.
type wallClock struct{ *nodeClock }

func (c wallClock) Now() time.Time { return c.nodeClock.Now().Round(0) }

// stepClock sets the wall clock, by a little or by a lot.
func (r *run) stepClock(ctx context.Context, d dice) {
	for d.pause(ctx, 60*time.Second) {
		step := d.upTo(pick(d, 2*time.Second, 20*time.Second, 48*time.Hour))
		if d.chance(0.5) {
			r.count(steppedBack)
			step = -step
		} else {
			r.count(steppedForward)
		}
		r.clock.offset.Add(int64(step))
	}
}

func TestNodeClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newNodeClock(1)
		before := c.Now()
		time.AfterFunc(time.Second, func() { c.offset.Add(int64(-time.Hour)) })
		require.NoError(t, alarm.Sleep(t.Context(), c, before.Add(time.Minute)))
		require.Equal(t, time.Minute, c.elapsed())
		require.Equal(t, time.Minute, c.Since(before))
		require.Equal(t, time.Minute-time.Hour, c.Since(before.Round(0)))
	})
}
