package hoststats

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/podrig/podrig/eviction"
)

// nodeStall returns nil if the kernel reports no stalls.
func (o *Observer) nodeStall() (*eviction.Stall, error) {
	c, err := findCgroup(o.cfg.FS, "memory", o.cfg.Cgroup)
	if err != nil {
		return nil, err
	}
	// The machine's stall is diluted by whatever runs outside the agent's unit.
	if limits := o.ownMemoryLimits(); len(limits) > 0 {
		c = limits[0]
	}
	total, reported, err := stallTotal(c)
	if !reported {
		return nil, err
	}
	hits, err := o.nodeLimitHits()
	if err != nil {
		return nil, err
	}
	return &eviction.Stall{Total: total, LimitHits: hits}, nil
}

// podStall returns zero if the kernel reports no stalls.
func podStall(c cgroup) (eviction.Stall, error) {
	total, reported, err := stallTotal(c)
	if !reported {
		return eviction.Stall{}, err
	}
	// This file includes the events of the containers' cgroups, even of removed ones.
	events := c.stats("memory.events")
	hits := plus(events.get("max"), events.get("high"))
	return eviction.Stall{Total: total, LimitHits: hits}, events.err
}

// stallTotal reads the 9434 of "full avg10=0.00 avg60=0.00 avg300=0.00 total=9434".
func stallTotal(c cgroup) (total time.Duration, reported bool, err error) {
	// Version 1 has no pressure for a pod. The machine's alone would not tell a pod
	// at its own limit from a node that is short.
	if !c.v2 {
		return 0, false, nil
	}
	pressure := readStatFile(c.fsys, pressureFile(c))
	// With PSI switched off, older kernels have the file and refuse to read it.
	if errors.Is(pressure.err, fs.ErrNotExist) || errors.Is(pressure.err, errors.ErrUnsupported) {
		return 0, false, nil
	}
	if pressure.err != nil {
		return 0, false, pressure.err
	}
	full, _ := pressure.find("full")
	_, text, ok := strings.Cut(full, "total=")
	if !ok {
		return 0, false, fmt.Errorf("%s: no full total in %q", pressure.name, excerpt(pressure.text))
	}
	text, _, _ = strings.Cut(text, " ")
	microseconds, err := parseNumber(pressure.name, text)
	return time.Duration(times(microseconds, int64(time.Microsecond))), err == nil, err
}

// pressureFile is in /proc for the root, to which older kernels give none of its own.
func pressureFile(c cgroup) string {
	if c.isRoot() && !missing(c.fsys, "proc/pressure/memory") {
		return "proc/pressure/memory"
	}
	return c.file("memory.pressure")
}

// nodeLimitHits adds up the hits of the machine and of the limits that all pods share.
//
// Reclaim is a poor sign of a shortage. A backup causes it all the time and loses nothing
// that it needs, while on a slow disk a node can thrash for minutes on what one reclaim
// freed. So where the kernel counts them, the hits are the pages that were soon needed
// again, and only while the memory is full.
func (o *Observer) nodeLimitHits() (int64, error) {
	total, err := o.machineLimitHits()
	if err != nil {
		return 0, err
	}
	cgroups, err := o.nodeCgroups("memory")
	if err != nil {
		return 0, err
	}
	for _, c := range cgroups {
		// The file is missing for the root, and for a PodsCgroup that is yet to be made.
		hits, err := sharedLimitHits(c)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return 0, err
		}
		total = plus(total, hits)
	}
	return total, nil
}

func (o *Observer) machineLimitHits() (hits int64, _ error) {
	vmstat := readStatFile(o.cfg.FS, "proc/vmstat")
	meminfo := readStatFile(o.cfg.FS, "proc/meminfo")
	switch pages, counted := pagesNeededAgain(vmstat); {
	case !counted:
		// Neither of these counts reclaim for a cgroup's limit.
		hits = plus(vmstat.get("pgscan_kswapd"), vmstat.sum("allocstall"))
	case onlyCacheIsLeft(meminfo):
		hits = pages
	}
	return hits, errors.Join(vmstat.err, meminfo.err)
}

func sharedLimitHits(c cgroup) (int64, error) {
	events := c.stats("memory.events.local")
	throttled, reclaimed := events.get("high"), events.get("max")
	if events.err != nil || reclaimed == 0 {
		return throttled, events.err
	}
	stat := c.stats("memory.stat")
	pages, counted := pagesNeededAgain(stat)
	if !counted {
		return plus(throttled, reclaimed), stat.err
	}
	limit, limitErr := c.number("memory.max")
	used, usedErr := c.number("memory.current")
	if full := used >= limit-limit/16; !full {
		pages = 0
	}
	return plus(throttled, pages), errors.Join(stat.err, limitErr, usedErr)
}

// pagesNeededAgain grows with the pages that were read back so soon after their reclaim that
// the kernel took them to be in use. Kernels differ in which of the two counters they keep.
func pagesNeededAgain(stat *statFile) (pages int64, counted bool) {
	counted = stat.has("workingset_activate") || stat.has("workingset_activate_file")
	return plus(stat.sum("workingset_activate"), stat.sum("workingset_restore")), counted
}

// onlyCacheIsLeft reports whether the free memory is down to about the kernel's reserve.
func onlyCacheIsLeft(meminfo *statFile) bool {
	cache := plus(meminfo.sum("Active(file)"), plus(meminfo.sum("Inactive(file)"), meminfo.sum("SReclaimable")))
	return meminfo.has("MemAvailable") && meminfo.get("MemAvailable") <= cache
}
