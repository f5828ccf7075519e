package oom

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/hoststats"
)

// onePod returns a node with one idle pod.
func onePod(t *testing.T, limit int64) (*node, *process) {
	c := parentCgroup(t).newNode(t, limit)
	t.Cleanup(func() { c.remove(t) })
	n := newNode(t, c, hoststats.Config{Cgroup: c.name}, eviction.Pod{ID: "pod"})
	t.Cleanup(func() { n.close(t) })
	return n, n.processes["pod"]
}

func observe(t *testing.T, cfg hoststats.Config, resource eviction.Resource) eviction.Observation {
	o, err := hoststats.New(cfg)
	require.NoError(t, err)
	obs, err := o.Observe(t.Context(), resource)
	require.NoError(t, err)
	return obs
}

func shell(t *testing.T, dir, script string) (output string) {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func TestKernelPIDs(t *testing.T) {
	requireVM(t)
	n, pod := onePod(t, nodeMemory)
	_, err := n.observer.Usage(t.Context(), pod.cgroup.name, eviction.PIDs)
	assert.ErrorContains(t, err, "the pids controller is not enabled")
	assert.NotErrorIs(t, err, fs.ErrNotExist)
	_, err = n.observer.Usage(t.Context(), n.cgroup.name+"/gone", eviction.PIDs)
	assert.ErrorIs(t, err, fs.ErrNotExist)

	// A stopped process starts no more threads.
	require.NoError(t, pod.cgroup.write("cgroup.freeze", "1"))
	require.NoError(t, n.cgroup.write("cgroup.subtree_control", "+pids"))
	usage, err := n.observer.Usage(t.Context(), pod.cgroup.name, eviction.PIDs)
	require.NoError(t, err)
	require.Positive(t, usage.Processes)
	require.NoError(t, n.cgroup.write("pids.max", strconv.FormatInt(usage.Processes+3, 10)))
	for _, cfg := range []hoststats.Config{{Cgroup: n.cgroup.name}, {Cgroup: pod.cgroup.name}, {PodsCgroup: pod.cgroup.name}} {
		got := observe(t, cfg, eviction.PIDs).Signals[eviction.PIDAvailable]
		assert.Equal(t, eviction.Reading{Available: 3, Capacity: usage.Processes + 3}, got, "%+v", cfg)
	}
}

func TestKernelReclaimableSlab(t *testing.T) {
	requireVM(t)
	n, pod := onePod(t, nodeMemory)
	available := func(slabAsFree bool) int64 {
		cfg := hoststats.Config{Cgroup: n.cgroup.name, CacheAsUsed: !slabAsFree}
		return observe(t, cfg, eviction.Memory).Signals[eviction.MemoryAvailable].Available
	}
	// Each file has an inode of over 1 KiB in the slab.
	require.True(t, pod.do(makeFiles, 4<<10))
	assert.Less(t, available(false), int64(nodeMemory-4*mib))
	// The pod's own memory varies from run to run, so only the difference is known.
	assert.Greater(t, available(true)-available(false), int64(3*mib))
}

func TestKernelBtrfs(t *testing.T) {
	requireVM(t)
	dir := t.TempDir()
	shell(t, dir, `modprobe --all loop btrfs
		for fs in one other; do truncate -s 120M $fs.img; mkfs.btrfs -q $fs.img; mkdir $fs; mount -t btrfs -o loop $fs.img $fs; done
		btrfs subvolume create one/node; btrfs subvolume create one/images; btrfs subvolume create one/node/inner
		head -c 1M /dev/urandom >one/node/inner/data; sync
		mkdir mounted; mount -t btrfs -o loop,subvol=images one.img mounted`)
	t.Cleanup(func() { shell(t, dir, "umount mounted one other") })

	for imageFS, want := range map[string]eviction.Layout{
		"/one/images": eviction.LayoutSingle,
		"/mounted":    eviction.LayoutSingle,
		"/other":      eviction.LayoutSeparate,
		"/":           eviction.LayoutSeparate,
	} {
		cfg := hoststats.Config{NodeFS: dir + "/one/node", ImageFS: dir + imageFS}
		assert.Equal(t, want, observe(t, cfg, eviction.EphemeralStorage).Layout, imageFS)
	}
	usage, err := hoststats.FolderUsage(t.Context(), dir+"/one/node")
	require.NoError(t, err)
	assert.Equal(t, eviction.DiskUsage{Bytes: mib, Inodes: 3}, usage, "a subvolume takes the same filesystem's space")
}

// With layers on two filesystems, an overlay's files and folders have different device numbers.
func TestKernelOverlay(t *testing.T) {
	requireVM(t)
	dir := t.TempDir()
	shell(t, dir, `mkdir lower top merged; mount -t tmpfs tmpfs lower; mount -t tmpfs tmpfs top; mkdir top/upper top/work
		mount -t overlay -o lowerdir=lower,upperdir=top/upper,workdir=top/work,xino=off overlay merged
		mkdir merged/pod; ln -s /proc merged/pod/a-link; head -c 1M /dev/urandom >merged/pod/data
		head -c 1M /dev/urandom >/disk/other; touch merged/pod/mounted; mount --bind /disk/other merged/pod/mounted`)
	t.Cleanup(func() { shell(t, dir, "umount merged/pod/mounted merged top lower; rm /disk/other") })

	usage, err := hoststats.FolderUsage(t.Context(), dir+"/merged/pod")
	require.NoError(t, err)
	assert.Equal(t, eviction.DiskUsage{Bytes: mib, Inodes: 3}, usage)
}

// awaitWake calls cause, again and again, until the Observer's Watch has woken.
func awaitWake(t *testing.T, o *hoststats.Observer, cause func()) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	watched := make(chan error, 1)
	go func() { watched <- o.Watch(ctx, eviction.Memory, cancel) }()
	for ctx.Err() == nil && len(watched) == 0 {
		cause()
		time.Sleep(50 * time.Millisecond)
	}
	require.NoError(t, <-watched)
	require.ErrorIs(t, ctx.Err(), context.Canceled, "no wake came")
}

func TestKernelWakesOnReclaim(t *testing.T) {
	requireVM(t)
	n, pod := onePod(t, 16*mib)
	// Without pressure files there is no stall trigger, so only memory.events can wake.
	require.NoError(t, n.cgroup.write("cgroup.pressure", "0"))
	awaitWake(t, n.observer, func() { require.True(t, pod.do(warmFile, 2*mib)) })
}

func TestKernelWakesOnStall(t *testing.T) {
	requireVM(t)
	// The node's limit is never reached, so only the stall trigger can wake.
	n, pod := onePod(t, nodeMemory)
	require.True(t, pod.do(warmFile, 16*mib))
	require.NoError(t, pod.cgroup.write("memory.max", "8M"))
	require.True(t, pod.do(readAtRandom, 0))
	awaitWake(t, n.observer, func() {})
}

func TestWakesOnUsageWithCgroupV1(t *testing.T) {
	if own, err := ownCgroup(); err != nil || own.v2 {
		t.Skip("needs cgroup v1")
	}
	n, pod := onePod(t, nodeMemory)
	awaitWake(t, n.observer, func() { require.True(t, pod.do(grow, 4*mib), "it reached the limit with no wake") })
}

func TestIdleWatchEndsAndClosesAll(t *testing.T) {
	n, _ := onePod(t, nodeMemory)
	descriptors := func() int {
		open, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		return len(open)
	}
	before := descriptors()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	require.NoError(t, n.observer.Watch(ctx, eviction.Memory, func() {}))
	assert.Equal(t, before, descriptors())
}

func TestWithoutPSI(t *testing.T) {
	requireVM(t)
	if _, err := os.Stat("/proc/pressure"); !errors.Is(err, fs.ErrNotExist) {
		t.Skip("needs VM_KERNEL_ARGS=psi=0")
	}
	n, pod := onePod(t, nodeMemory)
	_, err := n.observer.Usage(t.Context(), pod.cgroup.name, eviction.Memory)
	require.NoError(t, err)
	assert.Nil(t, observe(t, hoststats.Config{}, eviction.Memory).Stall)

	step := func(hard string) error {
		var cfg eviction.Config
		require.NoError(t, cfg.Settings.Hard.Set(hard))
		manager, err := eviction.New(n.observer, n, cfg)
		require.NoError(t, err)
		_, err = manager.Step(t.Context())
		return err
	}
	assert.NoError(t, step("memory.available<100Mi"))
	assert.ErrorContains(t, step("memory.available<100Mi,memory.stall>30%"), "PSI")
}
