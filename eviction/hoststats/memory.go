package hoststats

import (
	"errors"
	"math"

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
	if err == nil {
		obs.Stall, err = o.nodeStall()
	}
	if o.cfg.PodsCgroup != "" {
		err = errors.Join(err, read(eviction.AllocatableMemoryAvailable, o.cfg.PodsCgroup))
	}
	return obs, err
}

func (o *Observer) memory(name string) (eviction.Reading, error) {
	meminfo := readStatFile(o.cfg.FS, "proc/meminfo")
	physical := physicalMemory(meminfo)
	if meminfo.err != nil {
		return eviction.Reading{}, meminfo.err
	}
	c, err := findCgroup(o.cfg.FS, "memory", name)
	if err != nil {
		return eviction.Reading{}, err
	}
	if !o.cfg.NoKernelMemory && c.isRoot() && meminfo.has("MemAvailable") {
		return eviction.Reading{Available: min(o.machineAvailable(meminfo), physical), Capacity: physical}, meminfo.err
	}

	stat := c.stats("memory.stat")
	limit, err := memoryLimit(c, stat)
	if err != nil {
		return eviction.Reading{}, c.explain(err)
	}
	used, err := o.workingSet(c, stat)
	if err != nil {
		return eviction.Reading{}, c.explain(err)
	}
	capacity := min(physical, limit)
	return eviction.Reading{Available: minus(capacity, used), Capacity: capacity}, nil
}

func (o *Observer) podMemory(c cgroup) (eviction.Usage, error) {
	used, err := o.workingSet(c, c.stats("memory.stat"))
	if err != nil {
		return eviction.Usage{}, err
	}
	stall, err := podStall(c)
	return eviction.Usage{Memory: used, Stall: stall}, err
}

// physicalMemory leaves out huge pages: MemTotal includes them, used or not, but
// nothing else can have that memory.
func physicalMemory(meminfo *statFile) int64 {
	var huge int64
	switch {
	case meminfo.has("Hugetlb"): // every page size, since Linux 4.16
		huge = meminfo.get("Hugetlb")
	case meminfo.has("HugePages_Total"):
		huge = times(meminfo.get("HugePages_Total"), meminfo.get("Hugepagesize"))
	}
	return minus(meminfo.get("MemTotal"), huge)
}

// machineAvailable starts from the kernel's own estimate. The root cgroup counts only
// anonymous memory and page cache, and so misses socket buffers, page tables and the
// reserve that the kernel keeps for itself.
func (o *Observer) machineAvailable(meminfo *statFile) int64 {
	available := meminfo.get("MemAvailable")
	if !o.cfg.ActiveFileAsFree && meminfo.has("Active(file)") {
		available = minus(available, meminfo.get("Active(file)"))
	}
	return available
}

// memoryLimit returns the least limit of c and its ancestors.
func memoryLimit(c cgroup, stat *statFile) (int64, error) {
	if !c.v2 {
		limit := stat.get("hierarchical_memory_limit")
		return limit, stat.err
	}
	least := int64(math.MaxInt64)
	for level := range c.withAncestors() {
		if level.isRoot() {
			break
		}
		limit, err := level.number("memory.max")
		if err != nil {
			return 0, err
		}
		least = min(least, limit)
	}
	return least, nil
}

func (o *Observer) workingSet(c cgroup, stat *statFile) (int64, error) {
	used, err := memoryUsage(c, stat)
	if err != nil {
		return 0, err
	}
	prefix := "total_"
	if c.v2 {
		prefix = ""
	}
	// The two files are not read at one instant, so the cache may exceed the usage.
	used = minus(used, stat.get(prefix+"inactive_file"))
	if o.cfg.ActiveFileAsFree {
		used = minus(used, stat.get(prefix+"active_file"))
	}
	if o.cfg.ReclaimableSlabAsFree && c.v2 && !c.isRoot() {
		used = minus(used, stat.get("slab_reclaimable"))
	}
	return used, stat.err
}

func memoryUsage(c cgroup, stat *statFile) (int64, error) {
	switch {
	case !c.v2:
		return c.number("memory.usage_in_bytes")
	case c.isRoot():
		used := plus(stat.get("anon"), stat.get("file"))
		return used, stat.err
	default:
		return c.number("memory.current")
	}
}
