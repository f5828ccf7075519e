package sim

import (
	"sync"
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

// nodeClock is the bubble's time, with a wall reading that can step while its monotonic
// reading does not, as on a real machine.
type nodeClock struct {
	clock.Clock
	began time.Time // by the bubble's clock

	mu    sync.Mutex // guards steps
	steps []clockStep
}

type clockStep struct {
	at time.Time
	by time.Duration
}

// realTime is taken outside any bubble, and so has a monotonic reading.
var realTime = time.Now()

func newNodeClock() *nodeClock { return &nodeClock{Clock: clock.New(), began: time.Now()} }

func (c *nodeClock) step(by time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.steps = append(c.steps, clockStep{time.Now(), by})
}

// wallAt returns what the wall clock read at an instant of the bubble's.
func (c *nodeClock) wallAt(instant time.Time) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	wall := instant
	for _, s := range c.steps {
		if !instant.Before(s.at) {
			wall = wall.Add(s.by)
		}
	}
	return wall
}

func (c *nodeClock) elapsed() time.Duration { return time.Since(c.began) }

// Now writes the monotonic reading itself, since package time cannot set it apart
// from the wall reading. TestNodeClock notices if the layout of a Time changes.
func (c *nodeClock) Now() time.Time {
	inBubble := time.Now()
	wall := c.wallAt(inBubble)
	now := realTime.Add(wall.Sub(realTime))
	(*struct{ wall, monotonic int64 })(unsafe.Pointer(&now)).monotonic = int64(inBubble.Sub(c.began))
	return now
}

func (c *nodeClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
func (c *nodeClock) Until(t time.Time) time.Duration { return t.Sub(c.Now()) }

// stepClock sets the wall clock, by a little or by a lot.
func (r *run) stepClock(arg byte) {
	r.count(pick(arg%2, steppedBack, steppedForward))
	r.clock.step(pick[time.Duration](arg%2, -1, 1) * pick(arg/2, 48*time.Hour, 20*time.Second, time.Second))
}

func TestNodeClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newNodeClock()
		before := c.Now()
		time.AfterFunc(time.Second, func() { c.step(-time.Hour) })
		require.NoError(t, alarm.Sleep(t.Context(), c, before.Add(time.Minute)))
		require.Equal(t, time.Minute, c.elapsed())
		require.Equal(t, time.Minute, c.Since(before))
		require.Equal(t, time.Minute-time.Hour, c.Since(before.Round(0)))
	})
}
