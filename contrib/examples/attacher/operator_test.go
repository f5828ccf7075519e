//go:build linux

package main

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestSharedVolumeThenFailover(t *testing.T) {
	c := startCluster(t)
	// The successor starts before any intent is stored, so it has to restore
	// when it is elected, and not when it starts.
	killLeader := c.startReplica("leader")
	c.addNode("a")
	c.addNode("b")
	c.addVolume("first", corev1.ReadWriteOnce)
	c.create(attachment("first", "a"))
	c.settle("first", 1, 0)
	c.remove("first", "a")
	c.settle("first", 0, 0)
	c.startReplica("successor")

	foreign := attachment("first", "b")
	foreign.Spec.Attacher = "other.example.com"
	c.create(foreign)

	attachesInParallel(c)
	survivesTheLeader(c, killLeader)

	version := foreign.ResourceVersion
	require.NoError(t, c.api.Get(t.Context(), client.ObjectKeyFromObject(foreign), foreign))
	require.Equal(t, version, foreign.ResourceVersion, "another driver's object was changed")
}

// attachesInParallel lets no publish end until all have begun.
func attachesInParallel(c *cluster) {
	const nodes = 50
	c.addVolume("shared", corev1.ReadOnlyMany)
	resume := c.plugin.stall("shared")
	for i := range nodes {
		node := fmt.Sprint("node", i)
		c.addNode(node)
		c.create(attachment("shared", node))
	}
	c.await("every publish to begin", func() bool { return len(c.plugin.nodes("shared")) == nodes })
	require.Empty(c.t, c.standing("shared").attached)
	resume()
	c.settle("shared", nodes, 0)
	for i := range nodes {
		c.remove("shared", fmt.Sprint("node", i))
	}
	c.settle("shared", 0, 0)
}

// survivesTheLeader kills it with four exclusive volumes on node a, all wanted on b:
//
//	done       a is attached, and b was refused
//	midway     a is in mid-attach, and b was refused, so both look alike afterwards
//	abandoned  the same, and a is deleted while nobody leads
//	late       a is in mid-attach, and b is created while nobody leads
func survivesTheLeader(c *cluster, killLeader func()) {
	resume := c.plugin.stall("midway", "abandoned", "late")
	for _, volume := range []string{"done", "midway", "abandoned", "late"} {
		c.addVolume(volume, corev1.ReadWriteOnce)
		c.create(attachment(volume, "a"))
		c.await(volume+" to reach the plugin", func() bool { return len(c.plugin.nodes(volume)) == 1 })
		if volume != "late" {
			c.create(attachment(volume, "b"))
			c.await(volume+" to be refused", func() bool { return slices.Contains(c.standing(volume).refused, "b") })
		}
	}
	c.settle("done", 1, 1)

	killLeader()
	resume()
	c.remove("abandoned", "a")
	c.create(attachment("late", "b"))
	c.shortenLease()

	require.Equal(c.t, []string{"b"}, c.settle("abandoned", 1, 0))
	require.Equal(c.t, []string{"a"}, c.settle("late", 1, 1))
	require.Equal(c.t, []string{"a"}, c.settle("done", 1, 1))
	winner := c.settle("midway", 1, 1)[0]

	// Those who were refused get their turn.
	c.remove("late", "a")
	c.remove("done", "a")
	c.remove("midway", winner)
	require.Equal(c.t, []string{"b"}, c.settle("late", 1, 0))
	require.Equal(c.t, []string{"b"}, c.settle("done", 1, 0))
	require.NotEqual(c.t, []string{winner}, c.settle("midway", 1, 0))
}
