package podcache_test

import (
	"context"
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
	var truth atomic.Int64
	var readers sync.WaitGroup
	for range 2 {
		readers.Go(func() {
			for floor := int64(0); floor < rounds; {
				floor = truth.Load()
				now := clk.Now()
				for range 50 {
					if value, err := c.GetNewerThan(polling, key, now); err == nil {
						got, _ := strconv.ParseInt(value, 10, 64)
						assert.GreaterOrEqual(t, got, floor)
					}
				}
			}
		})
	}
	for range rounds {
		value := strconv.FormatInt(truth.Add(1), 10)
		s := c.Begin()
		c.Invalidate(key, s)
		c.UpdateTime(s)
		for other := range burst {
			c.Set(other, "a", c.Begin())
		}
		c.Set(key, value, c.Begin())
		for other := range burst {
			c.Delete(other, c.Begin())
		}
	}
	readers.Wait()
	c.UpdateTime(c.Begin())
	assert.Equal(t, 1, c.Snapshot().Records)
}
