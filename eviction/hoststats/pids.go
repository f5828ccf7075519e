package hoststats

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strings"

	"github.com/podrig/podrig/eviction"
)

// observePIDs returns the least that the machine and the node's cgroups allow.
func (o *Observer) observePIDs() (eviction.Observation, error) {
	least, err := o.machinePIDs()
	if err != nil {
		return eviction.Observation{}, err
	}
	// Where the controller is not mounted, no cgroup has a limit.
	cgroups, err := o.nodeCgroups("pids")
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return eviction.Observation{}, err
	}
	for _, c := range cgroups {
		limit, limitErr := c.number("pids.max")
		tasks, tasksErr := c.number("pids.current")
		if errors.Is(limitErr, fs.ErrNotExist) {
			continue // the root, or a cgroup without the controller
		}
		if err := errors.Join(limitErr, tasksErr); err != nil {
			return eviction.Observation{}, err
		}
		if limit < math.MaxInt64 && !o.agentIsAlone(c) {
			least = lesser(least, eviction.Reading{Available: minus(limit, tasks), Capacity: limit})
		}
	}
	return eviction.Observation{Signals: map[eviction.Signal]eviction.Reading{eviction.PIDAvailable: least}}, nil
}

func (o *Observer) machinePIDs() (eviction.Reading, error) {
	pids, pidsErr := readNumber(o.cfg.FS, "proc/sys/kernel/pid_max")
	threads, threadsErr := readNumber(o.cfg.FS, "proc/sys/kernel/threads-max")
	tasks, tasksErr := o.machineTasks()
	capacity := min(pids, threads)
	return eviction.Reading{Available: minus(capacity, tasks), Capacity: capacity}, errors.Join(pidsErr, threadsErr, tasksErr)
}

// machineTasks reads the 431 of "0.20 0.18 0.12 2/431 11206". The count from
// sysinfo(2) would wrap at 16 bits.
func (o *Observer) machineTasks() (int64, error) {
	const file = "proc/loadavg"
	text, err := readFile(o.cfg.FS, file)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(text, "/")
	tasks, _, ok := strings.Cut(rest, " ")
	if !ok {
		return 0, fmt.Errorf("%s: no count of tasks in %q", file, excerpt(text))
	}
	return parseNumber(file, tasks)
}

func podTasks(c cgroup) (eviction.Usage, error) {
	tasks, err := c.number("pids.current")
	return eviction.Usage{Processes: tasks}, err
}
