package opexec

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func enqueue(s *scheduler, key Key) *claim {
	c := &claim{operationID: operationID{key: key}}
	s.add(c, time.Time{})
	return c
}

func remove(s *scheduler, c *claim) (unblocked []*claim) {
	s.index.remove(c)
	s.releaseSlots(c, time.Time{})
	return s.index.takeUnblocked()
}

func TestLineStaysAChainWhenWaitersLeave(t *testing.T) {
	var s scheduler
	line := make([]*claim, 100)
	for i := range line {
		line[i] = enqueue(&s, Key{Volume: "v"})
	}
	for i := 1; i < len(line); i += 2 {
		require.Empty(t, remove(&s, line[i]))
	}
	for i := 0; i+2 < len(line); i += 2 {
		require.Equal(t, running, line[i].state)
		unblocked := remove(&s, line[i])
		require.Len(t, unblocked, 1)
		require.Same(t, line[i+2], unblocked[0])
		s.requestSlots(unblocked[0], time.Time{})
	}
}

func TestOnlyTheLastBlockerUnblocksInOrderOfArrival(t *testing.T) {
	var s scheduler
	first, second := enqueue(&s, Key{Volume: "v"}), enqueue(&s, Key{Volume: "v"})
	for i := range 10 {
		enqueue(&s, Key{Volume: "v", Node: fmt.Sprint(i), Pod: []string{"", "p"}[i%2]})
	}
	require.Empty(t, remove(&s, second))
	var nodes string
	for _, c := range remove(&s, first) {
		nodes += c.key.Node
	}
	require.Equal(t, "0123456789", nodes)
}
