package hoststats

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/podrig/podrig/eviction"
)

func (o *Observer) observePIDs() (eviction.Observation, error) {
	pids, pidsErr := readNumber(o.cfg.FS, "proc/sys/kernel/pid_max")
	threads, threadsErr := readNumber(o.cfg.FS, "proc/sys/kernel/threads-max")
	tasks, tasksErr := o.nodeTasks()
	if err := errors.Join(pidsErr, threadsErr, tasksErr); err != nil {
		return eviction.Observation{}, err
	}
	capacity := min(pids, threads)
	return eviction.Observation{Signals: map[eviction.Signal]eviction.Reading{
		eviction.PIDAvailable: {Available: max(capacity-tasks, 0), Capacity: capacity},
	}}, nil
}

// nodeTasks reads the 431 of "0.20 0.18 0.12 2/431 11206". The count from
// sysinfo(2) would wrap at 16 bits.
func (o *Observer) nodeTasks() (int64, error) {
	const file = "proc/loadavg"
	data, err := fs.ReadFile(o.cfg.FS, file)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(data), "/")
	tasks, _, ok := strings.Cut(rest, " ")
	if !ok {
		return 0, fmt.Errorf("%s: no count of tasks in %q", file, data)
	}
	return parseNumber(file, tasks)
}

func (o *Observer) podTasks(name string) (int64, error) {
	c, err := findCgroup(o.cfg.FS, "pids", name)
	if err != nil {
		return 0, err
	}
	return readNumber(o.cfg.FS, c.file("pids.current"))
}
