package hoststats

import (
	"errors"
	"math"

	"github.com/podrig/podrig/eviction"
)

func (o *Observer) observeMemory() (eviction.Observation, error) {
	obs := eviction.Observation{Signals: map[eviction.Signal]eviction.Reading{}}
	node, err := o.nodeMemory()
	if err == nil {
		obs.Signals[eviction.MemoryAvailable] = node
		obs.Stall, err = o.nodeStall()
	}
	if o.cfg.PodsCgroup == "" {
		return obs, err
	}
	pods, podsErr := o.memory(o.cfg.PodsCgroup)
	if podsErr == nil {
		obs.Signals[eviction.AllocatableMemoryAvailable] = pods
	}
	return obs, errors.Join(err, podsErr)
}

func (o *Observer) nodeMemory() (eviction.Reading, error) {
	return o.memory(o.cfg.Cgroup, o.ownMemoryLimits()...)
}

// memory returns the least that is left in the named cgroup, under the limits of its
// ancestors, and in the others.
func (o *Observer) memory(name string, others ...cgroup) (eviction.Reading, error) {
	meminfo := readStatFile(o.cfg.FS, "proc/meminfo")
	physical := physicalMemory(meminfo)
	if meminfo.err != nil {
		return eviction.Reading{}, meminfo.err
	}
	c, err := findCgroup(o.cfg.FS, "memory", name)
	if err != nil {
		return eviction.Reading{}, err
	}
	for level := range c.withAncestors() {
		if level.path == c.path || level.limitsMemory() {
			others = append(others, level)
		}
	}
	least := eviction.Reading{Available: physical, Capacity: physical}
	for _, level := range others {
		reading, err := o.memoryOf(level, meminfo)
		if err != nil {
			return eviction.Reading{}, err
		}
		least = lesser(least, reading)
	}
	return least, nil
}

func lesser(a, b eviction.Reading) eviction.Reading {
	return eviction.Reading{Available: min(a.Available, b.Available), Capacity: min(a.Capacity, b.Capacity)}
}

func (o *Observer) memoryOf(c cgroup, meminfo *statFile) (eviction.Reading, error) {
	physical := physicalMemory(meminfo)
	if !o.cfg.NoKernelMemory && c.isRoot() && meminfo.has("MemAvailable") {
		return eviction.Reading{Available: o.machineAvailable(meminfo), Capacity: physical}, meminfo.err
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
	// Huge pages that are charged to the cgroup take up its limit. They take up none of
	// physical, which leaves them out already.
	available := min(minus(physical, used), minus(limit, plus(used, chargedHugePages(c, stat))))
	return eviction.Reading{Available: available, Capacity: min(physical, limit)}, stat.err
}

// chargedHugePages is zero unless cgroup2 is mounted with memory_hugetlb_accounting.
func chargedHugePages(c cgroup, stat *statFile) int64 {
	if !c.v2 || c.isRoot() {
		return 0
	}
	return stat.optional("hugetlb")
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
	if o.cfg.CacheAsUsed {
		available = minus(available, meminfo.optional("Active(file)"))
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

// workingSet is what c uses and the kernel cannot take back, without huge pages.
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
	used = minus(used, chargedHugePages(c, stat))
	if !o.cfg.CacheAsUsed {
		used = minus(used, stat.optional(prefix+"active_file"))
	}
	// Version 1 does not report this slab, and the root's usage does not include it.
	if !o.cfg.CacheAsUsed && c.v2 && !c.isRoot() {
		used = minus(used, stat.optional("slab_reclaimable"))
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
