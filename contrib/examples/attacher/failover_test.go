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
	t.Parallel()
	c := startCluster(t)
	// The successor starts before any intent is stored, so it has to restore
	// when it is elected, and not when it starts.
	killLeader := c.startReplica("leader")
	c.addNode("a")
	c.addNode("b")
	c.addVolume("first", corev1.ReadWriteOnce)
	c.create(attachment("first", "a"))
	c.awaitStanding("first", 1, 0)
	c.remove("first", "a")
	c.awaitStanding("first", 0, 0)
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
	c.awaitStanding("shared", nodes, 0)
	for i := range nodes {
		c.remove("shared", fmt.Sprint("node", i))
	}
	c.awaitStanding("shared", 0, 0)
}

// survivesTheLeader kills it with four exclusive volumes on node a, all wanted on b:
//
//	done       a is attached, and b was refused
//	midway     a is in mid-attach, and b was refused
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
	c.awaitStanding("done", 1, 1)

	killLeader()
	resume()
	c.remove("abandoned", "a")
	c.create(attachment("late", "b"))
	c.shortenLease()

	require.Equal(c.t, []string{"b"}, c.awaitStanding("abandoned", 1, 0))
	require.Equal(c.t, []string{"a"}, c.awaitStanding("late", 1, 1))
	require.Equal(c.t, []string{"a"}, c.awaitStanding("done", 1, 1))
	winner := c.awaitStanding("midway", 1, 1)[0]

	// Those who were refused get their turn.
	c.remove("late", "a")
	c.remove("done", "a")
	c.remove("midway", winner)
	require.Equal(c.t, []string{"b"}, c.awaitStanding("late", 1, 0))
	require.Equal(c.t, []string{"b"}, c.awaitStanding("done", 1, 0))
	require.NotEqual(c.t, []string{winner}, c.awaitStanding("midway", 1, 0))
}

// Three nodes want each of four exclusive volumes. In every round each volume
// moves, and the leader is killed while the plugin is at work on all four attaches.
// The plugin itself records a volume on two nodes.
func TestTwentyLeadersDieInMidAttach(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	nodes, volumes := []string{"a", "b", "c"}, []string{"v0", "v1", "v2", "v3"}
	for _, node := range nodes {
		c.addNode(node)
	}
	killLeader := c.startReplica("replica0")
	holders := make(map[string]string)
	for _, volume := range volumes {
		c.addVolume(volume, corev1.ReadWriteOnce)
		for _, node := range nodes {
			c.create(attachment(volume, node))
		}
		holders[volume] = c.awaitStanding(volume, 1, 2)[0]
	}

	for round := range 20 {
		killSuccessor := c.startReplica(fmt.Sprint("replica", round+1))
		resume := c.plugin.stall(volumes...)
		for _, volume := range volumes {
			c.remove(volume, holders[volume])
		}
		midAttach := make(map[string]string)
		for _, volume := range volumes {
			c.await(volume+" to move", func() bool {
				on := c.plugin.nodes(volume)
				return len(on) == 1 && on[0] != holders[volume] && !c.refresh(attachment(volume, holders[volume]))
			})
			midAttach[volume] = c.plugin.nodes(volume)[0]
		}

		killLeader()
		killLeader = killSuccessor
		resume()
		abandoned := volumes[round%len(volumes)]
		c.remove(abandoned, midAttach[abandoned])
		for _, volume := range volumes {
			c.create(attachment(volume, holders[volume]))
		}
		c.shortenLease()

		require.NotEqual(t, []string{midAttach[abandoned]}, c.awaitStanding(abandoned, 1, 1))
		c.create(attachment(abandoned, midAttach[abandoned]))
		for _, volume := range volumes {
			holders[volume] = c.awaitStanding(volume, 1, 2)[0]
			if volume != abandoned {
				require.Equal(t, midAttach[volume], holders[volume], "an attach in progress lost its turn")
			}
		}
	}
}
