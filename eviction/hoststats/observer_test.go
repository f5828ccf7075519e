package hoststats_test

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/hoststats"
)

func (t tree) without(name string) tree {
	out := maps.Clone(t)
	delete(out, name)
	return out
}

func TestKernelMemoryCountsForTheWholeMachine(t *testing.T) {
	meminfo := tree{"proc/meminfo": "MemTotal: 10 kB\nMemAvailable: 3 kB\nActive: 9 kB\nActive(file): 1 kB\n"}
	for name, host := range map[string]tree{
		"v1": v1.with(meminfo).with(tree{"memory/release_agent": "\n"}.under("")),
		"v2": v2.with(meminfo),
	} {
		assert.Equal(t, eviction.Reading{Available: 3072, Capacity: 10240}, memory(t, host, hoststats.Config{}), name)
		assert.EqualValues(t, 2048, memory(t, host, hoststats.Config{CacheAsUsed: true}).Available, name)
		assert.EqualValues(t, 6740, memory(t, host, hoststats.Config{NoKernelMemory: true}).Available, name)
		assert.EqualValues(t, 1246, memory(t, host, hoststats.Config{Cgroup: "/pods"}).Available, name)
	}
	assert.EqualValues(t, 6740, memory(t, v1.with(meminfo), hoststats.Config{}).Available, "a container's top is not the machine")
}

func TestReclaimableSlabIsFree(t *testing.T) {
	host := v2.with(tree{
		"pods/memory.stat":   "inactive_file 100\nactive_file 0\nslab_reclaimable 300\n",
		"pods/a/memory.stat": "inactive_file 20\nactive_file 0\nslab_reclaimable 200\n",
	}.under(""))
	cfg := hoststats.Config{Cgroup: "/pods"}
	assert.EqualValues(t, 1196, memory(t, host, hoststats.Config{Cgroup: "/pods", CacheAsUsed: true}).Available)
	assert.EqualValues(t, 1496, memory(t, host, cfg).Available)
	assert.EqualValues(t, 1246, memory(t, v1, cfg).Available)
	usage, err := host.observer(t, cfg).Usage(t.Context(), "/pods/a", eviction.Memory)
	require.NoError(t, err)
	assert.EqualValues(t, 480, usage.Memory)
}

func TestPIDLimitsOfCgroupsAndAncestors(t *testing.T) {
	limits := tree{
		"pods/pids.max": "1000\n", "pods/pids.current": "990\n",
		"pods/a/pids.max": "100\n", "pods/a/pids.current": "7\n",
		"other/pids.max": "max\n", "other/pids.current": "5\n",
	}
	for name, host := range map[string]tree{"v1": v1.with(limits.under("pids/")), "v2": v2.with(limits.under(""))} {
		for cfg, want := range map[hoststats.Config]eviction.Reading{
			{}:                           {Available: 30000, Capacity: 100000},
			{Cgroup: "/other"}:           {Available: 30000, Capacity: 100000},
			{Cgroup: "/pods"}:            {Available: 10, Capacity: 1000},
			{PodsCgroup: "/pods"}:        {Available: 10, Capacity: 1000},
			{Cgroup: "/pods/a"}:          {Available: 10, Capacity: 100},
			{PodsCgroup: "/pods/coming"}: {Available: 10, Capacity: 1000},
		} {
			obs, err := host.observer(t, cfg).Observe(t.Context(), eviction.PIDs)
			require.NoError(t, err)
			assert.Equal(t, want, obs.Signals[eviction.PIDAvailable], "%s: %+v", name, cfg)
		}
	}

	_, err := v2.with(tree{"pods/pids.max": "many", "pods/pids.current": "1"}.under("")).
		observer(t, hoststats.Config{Cgroup: "/pods"}).Observe(t.Context(), eviction.PIDs)
	assert.ErrorContains(t, err, "pods/pids.max")
	_, err = proc.observer(t, hoststats.Config{}).Observe(t.Context(), eviction.PIDs)
	assert.NoError(t, err, "with no controller there is no limit")
}

func TestMissingControllerIsNotAGonePod(t *testing.T) {
	for _, c := range []struct {
		host     tree
		resource eviction.Resource
		want     string
	}{
		{v2.without("sys/fs/cgroup/pods/a/pids.current"), eviction.PIDs, "pids controller"},
		{v2.without("sys/fs/cgroup/pods/a/memory.current"), eviction.Memory, "memory controller"},
		{v1.without("sys/fs/cgroup/pids/pods/a/pids.current").with(tree{"pids/tasks": ""}.under("")), eviction.PIDs, "pids controller"},
	} {
		_, err := c.host.observer(t, hoststats.Config{}).Usage(t.Context(), "/pods/a", c.resource)
		assert.ErrorContains(t, err, c.want)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.NotErrorIs(t, err, fs.ErrNotExist)
	}
}

func pressure(full string) string {
	return "some avg10=9.00 avg60=0.00 avg300=0.00 total=99999\nfull avg10=1.00 avg60=0.00 avg300=0.00 total=" + full + "\n"
}

// Each source of limit hits has a decimal place of its own.
var withPSI = v2.with(tree{
	"proc/pressure/memory": pressure("3000"),
	"proc/vmstat":          "allocstall_dma 1\nallocstall_normal 2\npgscan_kswapd 10\npgscan_direct 7000000\n",
}).with(tree{
	"pods/memory.pressure":       pressure("2000"),
	"pods/memory.events.local":   "low 9\nhigh 100\nmax 1000\noom 9\n",
	"pods/memory.events":         "low 9\nhigh 100\nmax 51000\noom 9\n",
	"pods/a/memory.pressure":     pressure("1000"),
	"pods/a/memory.events.local": "high 0\nmax 10000\n",
	"pods/a/memory.events":       "high 0\nmax 50000\n",
}.under(""))

func TestStalls(t *testing.T) {
	for cfg, want := range map[hoststats.Config]eviction.Stall{
		{}:                                     {Total: 3 * time.Millisecond, LimitHits: 13},
		{PodsCgroup: "/pods"}:                  {Total: 3 * time.Millisecond, LimitHits: 1113},
		{Cgroup: "/pods"}:                      {Total: 2 * time.Millisecond, LimitHits: 1113},
		{Cgroup: "/pods", PodsCgroup: "pods/"}: {Total: 2 * time.Millisecond, LimitHits: 1113},
		{Cgroup: "/pods/a"}:                    {Total: time.Millisecond, LimitHits: 11113},
	} {
		obs, err := withPSI.observer(t, cfg).Observe(t.Context(), eviction.Memory)
		require.NoError(t, err)
		assert.Equal(t, &want, obs.Stall, "%+v", cfg)
	}
	usage, err := withPSI.observer(t, hoststats.Config{}).Usage(t.Context(), "/pods/a", eviction.Memory)
	require.NoError(t, err)
	assert.Equal(t, eviction.Usage{Memory: 670, Stall: eviction.Stall{Total: time.Millisecond, LimitHits: 50000}}, usage)
}

func TestRefaultsAreLimitHitsOnlyOnAFullMachine(t *testing.T) {
	for available, want := range map[string]int64{"5": 700, "6": 700, "7": 0} {
		host := withPSI.with(tree{
			"proc/vmstat":  "pgscan_kswapd 10\nworkingset_refault_file 9000\nworkingset_restore_anon 200\nworkingset_activate_file 500\n",
			"proc/meminfo": "MemTotal: 10 kB\nMemAvailable: " + available + " kB\nActive(file): 1 kB\nInactive(file): 2 kB\nSReclaimable: 3 kB\n",
		})
		obs, err := host.observer(t, hoststats.Config{}).Observe(t.Context(), eviction.Memory)
		require.NoError(t, err)
		assert.Equal(t, want, obs.Stall.LimitHits, available)
	}
}

func TestOnlyPagesThatAreMissedAreLimitHitsOfAFullCgroup(t *testing.T) {
	hits := func(used, reclaims, missed string) int64 {
		host := withPSI.with(tree{
			"pods/memory.current":      used,
			"pods/memory.events.local": "high 0\nmax " + reclaims + "\n",
			"pods/memory.stat":         "inactive_file 0\nworkingset_activate_file " + missed + "\n",
		}.under(""))
		obs, err := host.observer(t, hoststats.Config{Cgroup: "/pods"}).Observe(t.Context(), eviction.Memory)
		require.NoError(t, err)
		return obs.Stall.LimitHits
	}
	before := hits("4000", "10", "5")
	assert.Equal(t, before, hits("4000", "9000", "5"), "a backup")
	assert.Greater(t, hits("4000", "10", "50"), before, "thrashing on a slow disk")
	assert.Equal(t, hits("2000", "10", "5"), hits("2000", "10", "50"), "reading back into free memory")
}

// psiOff is a kernel that has the pressure files, and refuses to read them.
type psiOff struct{ fs.FS }

func (p psiOff) Open(name string) (fs.File, error) {
	if filepath.Ext(name) == ".pressure" {
		return nil, &fs.PathError{Op: "read", Path: name, Err: syscall.EOPNOTSUPP}
	}
	return p.FS.Open(name)
}

func TestNoPSIIsNoStallAndNoError(t *testing.T) {
	for name, files := range map[string]fs.FS{
		"no files":  v2.files(),
		"refused":   psiOff{withPSI.files()},
		"version 1": v1.with(tree{"proc/pressure/memory": pressure("1")}).files(),
	} {
		for _, cgroup := range []string{"/pods", "/pods/a"} {
			o, err := hoststats.New(hoststats.Config{FS: files, Cgroup: cgroup})
			require.NoError(t, err)
			obs, err := o.Observe(t.Context(), eviction.Memory)
			require.NoError(t, err, name)
			assert.Nil(t, obs.Stall, name)
			usage, err := o.Usage(t.Context(), "/pods/a", eviction.Memory)
			require.NoError(t, err, name)
			assert.Equal(t, eviction.Usage{Memory: 670}, usage, name)
		}
	}
}

func TestBrokenStallFileLeavesTheSignals(t *testing.T) {
	for _, file := range []string{"proc/vmstat", "sys/fs/cgroup/pods/memory.pressure", "sys/fs/cgroup/pods/memory.events.local"} {
		for _, text := range []string{"", "full total=x\nmax x\npgscan_kswapd x\n"} {
			obs, err := withPSI.with(tree{file: text}).observer(t, hoststats.Config{Cgroup: "/pods"}).Observe(t.Context(), eviction.Memory)
			assert.ErrorContains(t, err, file)
			assert.Nil(t, obs.Stall)
			assert.Contains(t, obs.Signals, eviction.MemoryAvailable)
		}
	}
}

func FuzzStallFiles(f *testing.F) {
	f.Add(pressure("18446744073709551615"), "high 9223372036854775807\nmax 1\n", withPSI["proc/vmstat"])
	f.Fuzz(func(t *testing.T, pressure, events, vmstat string) {
		host := v2.with(tree{"proc/vmstat": vmstat}).with(tree{"pods/memory.pressure": pressure, "pods/memory.events.local": events}.under(""))
		obs, err := host.observer(t, hoststats.Config{Cgroup: "/pods"}).Observe(t.Context(), eviction.Memory)
		require.Equal(t, err == nil, obs.Stall != nil)
		require.True(t, err != nil || obs.Stall.Total >= 0 && obs.Stall.LimitHits >= 0, "%+v", obs.Stall)
	})
}

func TestWatchLeavesFixturesAlone(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, withPSI.files()))
	for _, files := range []fs.FS{withPSI.files(), os.DirFS(dir), fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal: 1 kB\n")}}} {
		o, err := hoststats.New(hoststats.Config{FS: files, Cgroup: "/pods"})
		require.NoError(t, err)
		for _, resource := range []eviction.Resource{eviction.Memory, eviction.PIDs} {
			assert.ErrorIs(t, o.Watch(t.Context(), resource, func() { t.Error("woken") }), errors.ErrUnsupported)
		}
	}
	text, err := os.ReadFile(filepath.Join(dir, "sys/fs/cgroup/pods/memory.pressure"))
	require.NoError(t, err)
	assert.Equal(t, pressure("2000"), string(text))
}

func TestWatchWaitsForItsCgroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.NoError(t, v2.observer(t, hoststats.Config{PodsCgroup: "/coming"}).Watch(ctx, eviction.Memory, func() { t.Error("woken") }))
		require.Error(t, ctx.Err(), "it gave up early")
	})
}
