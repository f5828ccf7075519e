//go:build unix

package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
)

var _ podrun.Host = (*Runtime)(nil)

// Node implements [podrun.Host]. It is the machine, within the limits of the agent's unit or
// container, and the filesystem of the Runtime's folder. It enforces no storage limits, since
// a process can write anywhere, and so package podrun refuses a pod that has one.
func (r *Runtime) Node() admission.Node {
	if r.host == nil {
		return nil
	}
	return admission.NodeOf(r.host, r.Usage)
}

// Allocatable implements [podrun.Host]. It is that node's processors, memory and disk.
func (r *Runtime) Allocatable() eviction.Resources {
	all := eviction.Resources{eviction.CPU: 1000 * int64(runtime.NumCPU())}
	if r.host == nil {
		return all
	}
	if memory, err := r.host.MemoryCapacity(); err == nil {
		all[eviction.Memory] = memory
	}
	if seen, err := r.host.Observe(context.Background(), eviction.EphemeralStorage); err == nil {
		all[eviction.EphemeralStorage] = seen.Signals[eviction.NodeFSAvailable].Capacity
	}
	return all
}

// Usage measures pods for eviction. It is the method of an [eviction.Evictor] whose pods
// have their [pleg.PodID] for an ID. Every pod is in the result, even one with nothing
// running, since leaving it out would rank it first.
//
// Memory is the working set of the pod's cgroup, and comes with its Stall. Where no cgroup
// counts it, it is the sum of the processes' proportional set sizes, so a page that they
// share counts once. Local is the logs. Memory and Processes need Linux.
func (r *Runtime) Usage(ctx context.Context, resource eviction.Resource, pods []eviction.Pod) (map[string]eviction.Usage, error) {
	usage := make(map[string]eviction.Usage, len(pods))
	var uncounted []*instance
	for _, pod := range pods {
		if ctx.Err() != nil {
			return nil, fmt.Errorf("process: measuring pods: %w", ctx.Err())
		}
		id := pleg.PodID(pod.ID)
		if resource == eviction.EphemeralStorage {
			usage[pod.ID] = eviction.Usage{Local: logUsage(r.inPod(id))}
			continue
		}
		counted, err := r.cgroupUsage(ctx, id, resource)
		usage[pod.ID] = counted
		if err != nil {
			uncounted = append(uncounted, r.inPod(id)...)
		}
	}
	if err := r.addProcessUsage(ctx, usage, uncounted, resource); err != nil {
		return nil, fmt.Errorf("process: measuring pods: %w", err)
	}
	return usage, nil
}

func logUsage(instances []*instance) (usage eviction.DiskUsage) {
	for _, in := range instances {
		for _, path := range logParts(in.LogFile) {
			if info, err := os.Lstat(path); err == nil {
				usage.Bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
				usage.Inodes++
			}
		}
	}
	return usage
}

func (r *Runtime) cgroupUsage(ctx context.Context, id pleg.PodID, resource eviction.Resource) (eviction.Usage, error) {
	if r.cgroup == noCgroup || r.host == nil {
		return eviction.Usage{}, errors.ErrUnsupported
	}
	return r.host.Usage(ctx, r.podCgroup(id).path(), resource)
}

// addProcessUsage adds what the instances' processes use, in one pass over /proc.
func (r *Runtime) addProcessUsage(ctx context.Context, usage map[string]eviction.Usage, instances []*instance, resource eviction.Resource) error {
	instances = slices.DeleteFunc(instances, func(in *instance) bool { return !in.running() })
	if len(instances) == 0 {
		return nil
	}
	procs, err := procfs.AllProcs()
	if err != nil {
		return errors.Join(errors.ErrUnsupported, err)
	}
	children := map[int][]procfs.ProcStat{} // by parent
	inherited := slices.DeleteFunc(slices.Clone(instances), func(in *instance) bool { return in.Inherited.PID == 0 })
	for _, p := range procs {
		if stat, err := p.Stat(); err == nil { // or else it has exited
			parent := cmp.Or(r.inheritedSupervisor(inherited, p, stat), stat.PPID)
			children[parent] = append(children[parent], stat)
		}
	}
	for _, in := range instances {
		u := usage[string(in.Pod)]
		for queue := children[in.supervisor]; len(queue) > 0 && ctx.Err() == nil; queue = queue[1:] {
			stat := queue[0]
			queue = append(queue, children[stat.PID]...)
			delete(children, stat.PID) // a reused PID could close a circle
			u.Processes += int64(stat.NumThreads)
			if resource == eviction.Memory {
				u.Memory += proportionalMemory(stat)
			}
		}
		usage[string(in.Pod)] = u
	}
	return ctx.Err()
}

// proportionalMemory counts a page that n processes share as an nth. For a process that
// hides its memory map, as a setuid program does, it counts every resident page.
func proportionalMemory(stat procfs.ProcStat) int64 {
	p, err := procfs.NewProc(stat.PID)
	if err != nil {
		return 0
	}
	rollup, err := p.ProcSMapsRollup()
	switch {
	case err == nil:
		return int64(rollup.Pss)
	case errors.Is(err, os.ErrPermission):
		return int64(stat.ResidentMemory())
	}
	return 0 // it has exited
}
