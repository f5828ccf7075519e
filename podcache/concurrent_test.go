package podcache_test

import (
	"context"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
)

// tickingClock is a second later at each reading, so that no two instants tie.
type tickingClock struct {
	clock.Clock
	seconds atomic.Int64
}

func (c *tickingClock) Now() time.Time { return time.Unix(c.seconds.Add(1), 0) }

// The key changes before each refresh, whose UpdateTime must never vouch for
// the value before, while other keys make the index grow and shrink.
func TestLockFreeReadsAreNeverStale(t *testing.T) {
	const key, rounds, burst = -1, 100, 60
	clk := &tickingClock{Clock: clock.New()}
	c := newCache(t, config{Clock: clk})
	polling, cancel := context.WithCancel(t.Context())
	cancel()
	type fact struct {
		value int
		since time.Time
	}
	var truth atomic.Pointer[fact]
	truth.Store(new(fact))
	var reads atomic.Int64
	var readers sync.WaitGroup
	for range 2 {
		readers.Go(func() {
			for known := truth.Load(); known.value < rounds; known = truth.Load() {
				if value, err := c.GetNewerThan(polling, key, known.since); err == nil {
					got, _ := strconv.Atoi(value)
					assert.GreaterOrEqual(t, got, known.value)
				}
				reads.Add(1)
				runtime.Gosched()
			}
		})
	}
	for round := 1; round < rounds; round++ {
		value := strconv.Itoa(round)
		truth.Store(&fact{round, clk.Now()})
		s := c.Begin()
		c.Invalidate(key, s)
		c.UpdateTime(s)
		for enough := reads.Load() + 3; reads.Load() < enough; { // so that a whole read falls here
			runtime.Gosched()
		}
		for other := range burst {
			c.Set(other, "a", c.Begin())
		}
		c.Set(key, value, c.Begin())
		for other := range burst {
			c.Delete(other, c.Begin())
		}
	}
	truth.Store(&fact{rounds, clk.Now()})
	readers.Wait()
	c.UpdateTime(c.Begin())
	assert.Equal(t, 1, c.Snapshot().Records)
}
