package opexec

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A release looks at each of its followers, so a pile of them on one claim would
// be walked again at every release.
func TestLineStaysAChainWhenWaitersLeave(t *testing.T) {
	s := scheduler{backingOff: func(*claim, time.Time) bool { return false }}
	leave := func(c *claim) {
		if s.remove(c) {
			s.handOn(c, time.Time{})
		}
	}
	line := make([]*claim, 100)
	for i := range line {
		line[i] = &claim{key: Key{Volume: "v"}}
		s.enqueue(line[i], time.Time{})
	}
	for i := 1; i < len(line); i += 2 {
		leave(line[i])
	}
	for i := 0; i < len(line); i += 2 {
		c := line[i]
		require.True(t, c.running)
		require.True(t, c.followers.head == c.followers.tail, "claim %d has several followers", i)
		leave(c)
	}
}
