package oom

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// cgroup is a memory cgroup, named by its path in the hierarchy.
type cgroup struct {
	name string
	v2   bool
}

func (c cgroup) file(name string) string {
	if c.v2 {
		return path.Join("/sys/fs/cgroup", c.name, name)
	}
	return path.Join("/sys/fs/cgroup/memory", c.name, name)
}

// write does not create a file, so that a missing one reads as os.ErrNotExist.
func (c cgroup) write(name, value string) error {
	f, err := os.OpenFile(c.file(name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}

func (c cgroup) add(pid int) error { return c.write("cgroup.procs", strconv.Itoa(pid)) }

func (c cgroup) child(name string) (cgroup, error) {
	c.name = path.Join(c.name, name)
	return c, os.Mkdir(c.file(""), 0o755)
}

// remove waits out the moment for which a cgroup stays busy after its last exit.
func (c cgroup) remove(tb testing.TB) {
	err := os.Remove(c.file(""))
	for i := 0; errors.Is(err, syscall.EBUSY) && i < 100; i++ {
		time.Sleep(20 * time.Millisecond)
		err = os.Remove(c.file(""))
	}
	if err != nil {
		tb.Error(err)
	}
}

// noLimit is more than any machine that runs these tests has.
const noLimit = 1 << 50

// limit caps the memory of c and its children, and keeps them out of swap.
func (c cgroup) limit(bytes int64) error {
	limit := strconv.FormatInt(bytes, 10)
	if !c.v2 {
		return errors.Join(c.write("memory.use_hierarchy", "1"), c.write("memory.limit_in_bytes", limit), c.write("memory.swappiness", "0"))
	}
	if err := c.write("memory.swap.max", "0"); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return errors.Join(c.write("memory.max", limit), c.write("cgroup.subtree_control", "+memory"))
}

// newNode makes a child with a memory limit, for pods to be made under.
func (c cgroup) newNode(tb testing.TB, bytes int64) cgroup {
	node, err := c.child(fmt.Sprint("podrig-node-", os.Getpid()))
	require.NoError(tb, err)
	require.NoError(tb, node.limit(bytes))
	return node
}

// stallAverage returns the kernel's "full avg10" in percent.
func (c cgroup) stallAverage(tb testing.TB) (percent float64) {
	data, err := os.ReadFile(c.file("memory.pressure"))
	require.NoError(tb, err)
	_, full, _ := strings.Cut(string(data), "full ")
	_, err = fmt.Sscanf(full, "avg10=%f", &percent)
	require.NoError(tb, err)
	return percent
}

// oomKills counts the processes in c that the kernel killed.
func (c cgroup) oomKills(tb testing.TB) int {
	name := "memory.oom_control"
	if c.v2 {
		name = "memory.events"
	}
	data, err := os.ReadFile(c.file(name))
	require.NoError(tb, err)
	words := strings.Fields(string(data))
	i := slices.Index(words, "oom_kill")
	require.GreaterOrEqual(tb, i, 0, "%s does not count kills", name)
	n, err := strconv.Atoi(words[i+1])
	require.NoError(tb, err)
	return n
}

func ownCgroup() (cgroup, error) {
	data, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return cgroup{}, err
	}
	var own cgroup
	for line := range strings.Lines(string(data)) {
		switch f := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case slices.Contains(strings.Split(f[1], ","), "memory"):
			return cgroup{name: f[2]}, nil
		case f[0] == "0":
			own = cgroup{name: f[2], v2: true}
		}
	}
	_, err = os.Stat(own.file("memory.stat"))
	return own, err
}

// parentCgroup returns the test's own cgroup, ready to have children with limits.
func parentCgroup(tb testing.TB) cgroup {
	need := func(err error) {
		if err != nil && os.Getenv("PODRIG_E2E") != "required" {
			tb.Skipf("needs a memory cgroup that it may divide (see the package's documentation): %v", err)
		}
		require.NoError(tb, err)
	}
	own, err := ownCgroup()
	need(err)
	leaf, err := own.child(fmt.Sprint("podrig-test-", os.Getpid()))
	need(err)
	tb.Cleanup(func() { leaf.remove(tb) })
	if !own.v2 {
		return own
	}
	enabled, err := os.ReadFile(own.file("cgroup.subtree_control"))
	need(err)
	if slices.Contains(strings.Fields(string(enabled)), "memory") {
		return own
	}
	// On v2, a cgroup that holds a process cannot hand a controller down.
	need(leaf.add(os.Getpid()))
	tb.Cleanup(func() { require.NoError(tb, own.add(os.Getpid())) })
	need(own.write("cgroup.subtree_control", "+memory"))
	tb.Cleanup(func() { require.NoError(tb, own.write("cgroup.subtree_control", "-memory")) })
	return own
}

// limitHits counts the times that a cgroup of version 2 reached its own memory.max.
func (c cgroup) limitHits(tb testing.TB) (hits int64) {
	events, err := os.ReadFile(c.file("memory.events.local"))
	require.NoError(tb, err)
	_, err = fmt.Sscanf(string(events), "low %d\nhigh %d\nmax %d", new(int64), new(int64), &hits)
	require.NoError(tb, err)
	return hits
}
