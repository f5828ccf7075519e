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
	hits, err := limitHits(c, "memory.events")
	return eviction.Stall{Total: total, LimitHits: hits}, err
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

// nodeLimitHits adds up the reclaim for the machine and for the limits that all pods share.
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
		hits, err := limitHits(c, "memory.events.local")
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return 0, err
		}
		total = plus(total, hits)
	}
	return total, nil
}

func (o *Observer) machineLimitHits() (int64, error) {
	// Neither of these counts reclaim for a cgroup's limit.
	vmstat := readStatFile(o.cfg.FS, "proc/vmstat")
	hits := plus(vmstat.get("pgscan_kswapd"), vmstat.sum("allocstall"))
	// kswapd frees many megabytes at a time, and a slow disk can take minutes to fill them.
	// The machine is no less short meanwhile, so then each page that is read back counts too.
	meminfo := readStatFile(o.cfg.FS, "proc/meminfo")
	if onlyCacheIsLeft(meminfo) {
		hits = plus(hits, vmstat.sum("workingset_refault"))
	}
	return hits, errors.Join(vmstat.err, meminfo.err)
}

// onlyCacheIsLeft reports whether the free memory is down to about the kernel's reserve.
func onlyCacheIsLeft(meminfo *statFile) bool {
	cache := plus(meminfo.sum("Active(file)"), plus(meminfo.sum("Inactive(file)"), meminfo.sum("SReclaimable")))
	return meminfo.has("MemAvailable") && meminfo.get("MemAvailable") <= cache
}

// limitHits counts the times that memory.max or memory.high was reached.
func limitHits(c cgroup, file string) (int64, error) {
	events := c.stats(file)
	hits := plus(events.get("max"), events.get("high"))
	return hits, events.err
}
