package hoststats_test

import (
	"errors"
	"io/fs"
	"maps"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/hoststats"
)

// tree is a host's files by path.
type tree map[string]string

func (t tree) with(changes tree) tree {
	out := maps.Clone(t)
	maps.Copy(out, changes)
	return out
}

// under moves the cgroup files of t to dir.
func (t tree) under(dir string) tree {
	out := tree{}
	for name, text := range t {
		out["sys/fs/cgroup/"+dir+name] = text
	}
	return out
}

func (t tree) files() fstest.MapFS {
	files := fstest.MapFS{}
	for name, text := range t {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return files
}

func (t tree) observer(tb testing.TB, cfg hoststats.Config) *hoststats.Observer {
	cfg.FS = t.files()
	o, err := hoststats.New(cfg)
	require.NoError(tb, err)
	return o
}

// Every host has 10,240 bytes, and uses 5,000 with 1,000 of inactive and 500 of active
// cache. Its cgroup /pods has a limit of 4,096, and /pods/a has none of its own.
var (
	proc = tree{
		"proc/meminfo":                "MemTotal:       10 kB\nMemFree:         1 kB\n",
		"proc/loadavg":                "0.20 0.18 0.12 2/70000 11206\n",
		"proc/sys/kernel/pid_max":     "4194304\n",
		"proc/sys/kernel/threads-max": "100000\n",
	}
	v1Files = tree{
		"memory/memory.usage_in_bytes":        "5000\n",
		"memory/memory.stat":                  "inactive_file 1\nactive_file 1\nhierarchical_memory_limit 18446744073709551615\ntotal_inactive_file 1000\ntotal_active_file 500\n",
		"memory/pods/memory.usage_in_bytes":   "3000\n",
		"memory/pods/memory.limit_in_bytes":   "4096\n",
		"memory/pods/memory.stat":             "hierarchical_memory_limit 4096\ntotal_inactive_file 100\ntotal_active_file 50\n",
		"memory/pods/a/memory.usage_in_bytes": "700\n",
		"memory/pods/a/memory.stat":           "hierarchical_memory_limit 4096\ntotal_inactive_file 20\ntotal_active_file 10\n",
		"pids/pods/a/pids.current":            "7\n",
	}
	v2Files = tree{
		"cgroup.controllers":    "cpu memory pids\n",
		"memory.stat":           "anon_thp 9\nanon 3000\nfile_mapped 9\nfile 2000\ninactive_file 1000\nactive_file 500\n",
		"pods/memory.current":   "3000\n",
		"pods/memory.max":       "4096\n",
		"pods/memory.stat":      "anon 1\nfile 1\ninactive_file 100\nactive_file 50\n",
		"pods/a/memory.current": "700\n",
		"pods/a/memory.max":     "max\n",
		"pods/a/memory.stat":    "inactive_file 20\nactive_file 10\n",
		"pods/a/pids.current":   "7\n",
	}
	v1    = proc.with(v1Files.under(""))
	v2    = proc.with(v2Files.under(""))
	hosts = map[string]tree{
		"v1":                   v1,
		"v2":                   v2,
		"hybrid":               v1.with(tree{"sys/fs/cgroup/unified/cgroup.controllers": "hugetlb\n"}),
		"hybrid, memory on v2": proc.with(v2Files.under("unified/")),
	}
)

func memory(t *testing.T, host tree, cfg hoststats.Config) eviction.Reading {
	t.Helper()
	obs, err := host.observer(t, cfg).Observe(t.Context(), eviction.Memory)
	require.NoError(t, err)
	require.Len(t, obs.Signals, 1)
	return obs.Signals[eviction.MemoryAvailable]
}

func TestEveryCgroupLayoutReadsAlike(t *testing.T) {
	for name, host := range hosts {
		t.Run(name, func(t *testing.T) {
			o := host.observer(t, hoststats.Config{PodsCgroup: "/pods"})
			obs, err := o.Observe(t.Context(), eviction.Memory)
			require.NoError(t, err)
			assert.Equal(t, map[eviction.Signal]eviction.Reading{
				eviction.MemoryAvailable:            {Available: 6740, Capacity: 10240},
				eviction.AllocatableMemoryAvailable: {Available: 1246, Capacity: 4096},
			}, obs.Signals)

			assert.EqualValues(t, 6240, memory(t, host, hoststats.Config{CacheAsUsed: true}).Available)
			assert.Equal(t, eviction.Reading{Available: 1246, Capacity: 4096}, memory(t, host, hoststats.Config{Cgroup: "pods//a/"}),
				"its siblings use up the limit too")

			capacity, err := host.observer(t, hoststats.Config{Cgroup: "/pods"}).MemoryCapacity()
			require.NoError(t, err)
			assert.EqualValues(t, 4096, capacity)

			for resource, want := range map[eviction.Resource]eviction.Usage{eviction.Memory: {Memory: 670}, eviction.PIDs: {Processes: 7}} {
				usage, err := o.Usage(t.Context(), "/pods/a", resource)
				require.NoError(t, err)
				assert.Equal(t, want, usage)
				_, err = o.Usage(t.Context(), "/pods/gone", resource)
				assert.ErrorIs(t, err, fs.ErrNotExist)
			}
		})
	}
}

func TestTopOfACgroupNamespace(t *testing.T) {
	host := v2.with(tree{"memory.current": "1700\n", "memory.max": "2000\n"}.under(""))
	assert.Equal(t, eviction.Reading{Available: 1800, Capacity: 2000}, memory(t, host, hoststats.Config{}))
}

func TestHugePagesAreNotAvailable(t *testing.T) {
	for _, lines := range []string{
		"HugePages_Total: 1\nHugepagesize: 1 kB\nHugetlb: 4 kB\n",
		"HugePages_Total: 2\nHugepagesize: 2 kB\n",
	} {
		host := v2.with(tree{"proc/meminfo": proc["proc/meminfo"] + lines})
		assert.Equal(t, eviction.Reading{Available: 2644, Capacity: 6144}, memory(t, host, hoststats.Config{}))
		assert.EqualValues(t, 1246, memory(t, host, hoststats.Config{Cgroup: "/pods"}).Available, "a limit already leaves them out")
	}
}

func TestAvailableStaysWithinCapacity(t *testing.T) {
	for usage, want := range map[string]int64{"1": 4096, "9999": 0} {
		host := v2.with(tree{"pods/memory.current": usage}.under(""))
		assert.Equal(t, want, memory(t, host, hoststats.Config{Cgroup: "/pods"}).Available)
	}
}

func TestBrokenFileIsAnErrorNeverZero(t *testing.T) {
	for hostName, host := range hosts {
		for file := range host {
			if strings.Contains(file, "/pods/a/") || strings.HasSuffix(file, "cgroup.controllers") || strings.HasSuffix(file, "limit_in_bytes") {
				continue
			}
			missing := maps.Clone(host)
			delete(missing, file)
			for _, broken := range []tree{missing, host.with(tree{file: ""}), host.with(tree{file: "MemTotal: -1 kB\nanon x\n"})} {
				o := broken.observer(t, hoststats.Config{PodsCgroup: "/pods"})
				mem, memErr := o.Observe(t.Context(), eviction.Memory)
				pids, pidErr := o.Observe(t.Context(), eviction.PIDs)
				assert.ErrorContains(t, errors.Join(memErr, pidErr), file, hostName)
				want := 2 // the signals that do not need this file
				if file == "proc/meminfo" {
					want = 1
				}
				assert.Equal(t, want, len(mem.Signals)+len(pids.Signals), "%s: %s", hostName, file)
			}
		}
	}
}

func TestPIDs(t *testing.T) {
	for pidMax, want := range map[string]eviction.Reading{"4194304": {Available: 30000, Capacity: 100000}, "32768": {Capacity: 32768}} {
		obs, err := v2.with(tree{"proc/sys/kernel/pid_max": pidMax}).observer(t, hoststats.Config{}).Observe(t.Context(), eviction.PIDs)
		require.NoError(t, err)
		assert.Equal(t, map[eviction.Signal]eviction.Reading{eviction.PIDAvailable: want}, obs.Signals)
	}
}

func TestBadInput(t *testing.T) {
	_, err := hoststats.New(hoststats.Config{FS: fstest.MapFS{}, Cgroup: "..", PodsCgroup: "/a/../b"})
	assert.ErrorContains(t, err, "Config.Cgroup")
	assert.ErrorContains(t, err, "Config.PodsCgroup")

	o := v2.observer(t, hoststats.Config{})
	_, err = o.Usage(t.Context(), "/pods/a/..", eviction.Memory)
	assert.ErrorContains(t, err, "bad cgroup path")
	_, err = o.Usage(t.Context(), "", eviction.Memory)
	assert.ErrorContains(t, err, "empty")
	_, err = o.Usage(t.Context(), "/pods/a", eviction.EphemeralStorage)
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	_, err = o.Observe(t.Context(), eviction.CPU)
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	_, err = proc.observer(t, hoststats.Config{}).MemoryCapacity()
	assert.ErrorContains(t, err, "no memory controller")
}

func FuzzFiles(f *testing.F) {
	f.Add(proc["proc/meminfo"], v2Files["memory.stat"], "max", proc["proc/loadavg"])
	f.Add("MemTotal: 18446744073709551615 kB\nHugePages_Total: 4611686018427387904\nHugepagesize: 2 kB", "anon 9223372036854775807\nfile 9\ninactive_file 0\nactive_file 0", "0", "/ ")
	f.Fuzz(func(t *testing.T, meminfo, stat, limit, loadavg string) {
		host := v2.with(tree{"proc/meminfo": meminfo, "proc/loadavg": loadavg}).
			with(tree{"memory.stat": stat, "pods/memory.stat": stat, "pods/memory.max": limit}.under(""))
		o := host.observer(t, hoststats.Config{PodsCgroup: "/pods"})
		for resource, signals := range map[eviction.Resource]int{eviction.Memory: 2, eviction.PIDs: 1} {
			obs, err := o.Observe(t.Context(), resource)
			require.Equal(t, err == nil, len(obs.Signals) == signals)
			for _, r := range obs.Signals {
				require.True(t, 0 <= r.Available && r.Available <= r.Capacity, "%+v", r)
			}
		}
	})
}

func TestChargedHugePagesCountOnce(t *testing.T) {
	host := v2.with(tree{"proc/meminfo": "MemTotal: 16 kB\nHugetlb: 10 kB\n"}).with(tree{
		"pods/memory.current": "11264\n",
		"pods/memory.stat":    "inactive_file 0\nactive_file 0\nhugetlb 10240\n",
	}.under(""))
	for limit, want := range map[string]int64{"max": 5120, "12288": 1024} {
		limited := host.with(tree{"pods/memory.max": limit}.under(""))
		assert.Equal(t, eviction.Reading{Available: want, Capacity: 6144}, memory(t, limited, hoststats.Config{Cgroup: "/pods"}), limit)
	}
	usage, err := host.observer(t, hoststats.Config{}).Usage(t.Context(), "/pods", eviction.Memory)
	require.NoError(t, err)
	assert.EqualValues(t, 1024, usage.Memory, "a request for memory does not cover huge pages")
}

func TestTheAgentsOwnLimits(t *testing.T) {
	// The agent is in /pods/a, and /pods has the limits.
	unit := tree{"pods/a/cgroup.procs": "7\n", "pods/b/cgroup.procs": "8\n"}
	pids := unit.with(tree{"pods/pids.max": "100\n", "pods/pids.current": "90\n"})
	for name, host := range map[string]tree{
		"v1": v1.with(unit.under("memory/")).with(pids.under("pids/")).with(tree{"proc/self/cgroup": "8:pids:/pods/a\n4:cpu,memory:/pods/a\n0::/\n"}),
		"v2": v2.with(pids.under("")).with(tree{"proc/self/cgroup": "0::/pods/a\n"}),
	} {
		left := func(host tree, cfg hoststats.Config) [2]int64 {
			mem, err := host.observer(t, cfg).Observe(t.Context(), eviction.Memory)
			require.NoError(t, err)
			tasks, err := host.observer(t, cfg).Observe(t.Context(), eviction.PIDs)
			require.NoError(t, err)
			return [2]int64{mem.Signals[eviction.MemoryAvailable].Available, tasks.Signals[eviction.PIDAvailable].Available}
		}
		limited, machine := [2]int64{1246, 10}, [2]int64{6740, 30000}
		assert.Equal(t, limited, left(host, hoststats.Config{}), name)
		assert.Equal(t, limited, left(host, hoststats.Config{PodsCgroup: "/pods/a"}), name)
		assert.Equal(t, machine, left(host, hoststats.Config{Cgroup: "/"}), name)
		assert.Equal(t, machine, left(host, hoststats.Config{ImageFS: "/images"}), "%s: a runtime's pods are elsewhere", name)

		alone := maps.Clone(host)
		maps.DeleteFunc(alone, func(file, _ string) bool { return strings.Contains(file, "pods/b/") })
		assert.Equal(t, machine, left(alone, hoststats.Config{}), "%s: no eviction would help", name)
		capacity, err := alone.observer(t, hoststats.Config{}).MemoryCapacity()
		require.NoError(t, err)
		assert.EqualValues(t, 4096, capacity, name)
	}
}

func TestHugeFileIsRefused(t *testing.T) {
	for size, want := range map[int]string{5 << 20: "too large", 1 << 20: "want a number"} {
		host := v2.with(tree{"proc/sys/kernel/pid_max": strings.Repeat("x", size)})
		_, err := host.observer(t, hoststats.Config{}).Observe(t.Context(), eviction.PIDs)
		require.ErrorContains(t, err, want)
		assert.Less(t, len(err.Error()), 400)
	}
}
