package hoststats

import (
	"errors"
	"io/fs"
	"math"
	"path"

	"github.com/podrig/podrig/eviction"
)

func (o *Observer) observeMemory() (eviction.Observation, error) {
	obs := eviction.Observation{Signals: map[eviction.Signal]eviction.Reading{}}
	read := func(signal eviction.Signal, cgroup string) error {
		reading, err := o.memory(cgroup)
		if err == nil {
			obs.Signals[signal] = reading
		}
		return err
	}
	err := read(eviction.MemoryAvailable, o.cfg.Cgroup)
	if o.cfg.PodsCgroup != "" {
		err = errors.Join(err, read(eviction.AllocatableMemoryAvailable, o.cfg.PodsCgroup))
	}
	return obs, err
}

func (o *Observer) memory(name string) (eviction.Reading, error) {
	physical, err := o.physicalMemory()
	if err != nil {
		return eviction.Reading{}, err
	}
	c, err := findCgroup(o.cfg.FS, "memory", name)
	if err != nil {
		return eviction.Reading{}, err
	}
	stat := readStatFile(o.cfg.FS, c.file("memory.stat"))
	limit, err := o.memoryLimit(c, stat)
	if err != nil {
		return eviction.Reading{}, err
	}
	used, err := o.workingSet(c, stat)
	if err != nil {
		return eviction.Reading{}, err
	}
	capacity := min(physical, limit)
	return eviction.Reading{Available: max(capacity-used, 0), Capacity: capacity}, nil
}

func (o *Observer) podMemory(name string) (int64, error) {
	c, err := findCgroup(o.cfg.FS, "memory", name)
	if err != nil {
		return 0, err
	}
	return o.workingSet(c, readStatFile(o.cfg.FS, c.file("memory.stat")))
}

// physicalMemory leaves out huge pages: MemTotal includes them, used or not, but
// nothing else can have that memory.
func (o *Observer) physicalMemory() (int64, error) {
	info := readStatFile(o.cfg.FS, "proc/meminfo")
	total, huge := info.get("MemTotal"), int64(0)
	switch {
	case info.has("Hugetlb"): // every page size, since Linux 4.16
		huge = info.get("Hugetlb")
	case info.has("HugePages_Total"):
		huge = times(info.get("HugePages_Total"), info.get("Hugepagesize"))
	}
	return max(total-huge, 0), info.err
}

// memoryLimit returns the least limit of c and its ancestors.
func (o *Observer) memoryLimit(c cgroup, stat *statFile) (int64, error) {
	if !c.v2 {
		limit := stat.get("hierarchical_memory_limit")
		return limit, stat.err
	}
	least := int64(math.MaxInt64)
	for ; ; c.dir = path.Dir(c.dir) {
		limit, err := readNumber(o.cfg.FS, c.file("memory.max"))
		if c.lacksAsRoot(err) {
			return least, nil
		}
		if least = min(least, limit); err != nil || c.dir == c.top {
			return least, err
		}
	}
}

func (o *Observer) workingSet(c cgroup, stat *statFile) (int64, error) {
	usageFile, prefix := "memory.usage_in_bytes", "total_"
	if c.v2 {
		usageFile, prefix = "memory.current", ""
	}
	usage, err := readNumber(o.cfg.FS, c.file(usageFile))
	if c.lacksAsRoot(err) {
		anon, file := stat.get("anon"), stat.get("file")
		usage = anon + min(file, math.MaxInt64-anon)
	} else if err != nil {
		return 0, err
	}
	// The two files are not read at one instant, so the cache may exceed the usage.
	usage = max(usage-stat.get(prefix+"inactive_file"), 0)
	if o.cfg.ActiveFileAsFree {
		usage = max(usage-stat.get(prefix+"active_file"), 0)
	}
	return usage, stat.err
}

// lacksAsRoot reports whether err is about a file that the root of version 2 does
// not have. The top of a cgroup namespace is not that root, and has them all.
func (c cgroup) lacksAsRoot(err error) bool {
	return c.v2 && c.dir == c.top && errors.Is(err, fs.ErrNotExist)
}
