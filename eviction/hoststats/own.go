package hoststats

import (
	"io/fs"
	"slices"
	"strings"
)

// ownCgroups returns the agent's cgroup and its ancestors below the top, the innermost
// first. It leaves out those that the Config shows the pods to be outside of.
func (o *Observer) ownCgroups(controller string) []cgroup {
	if o.cfg.Cgroup != "" || o.cfg.ImageFS != "" && o.cfg.PodsCgroup == "" {
		return nil
	}
	own, err := findCgroup(o.cfg.FS, controller, "/")
	if err != nil {
		return nil // reading the top reports this
	}
	// The agent can be moved to another cgroup, so this is read each time.
	lines, _ := readFile(o.cfg.FS, "proc/self/cgroup")
	for line := range strings.Lines(lines) {
		_, line, _ = strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		controllers, name, _ := strings.Cut(line, ":")
		matches := slices.Contains(strings.Split(controllers, ","), controller)
		if own.v2 {
			matches = controllers == ""
		}
		if clean, err := cgroupPath(name); matches && err == nil {
			own.path = clean
		}
	}

	pods, _ := cgroupPath(o.cfg.PodsCgroup)
	var levels []cgroup
	for level := range own.withAncestors() {
		holdsPods := o.cfg.PodsCgroup == "" || strings.HasPrefix(pods+"/", level.path+"/")
		if level.path != "/" && holdsPods {
			levels = append(levels, level)
		}
	}
	return levels
}

// ownMemoryLimits returns those of the agent's cgroups that have a limit on memory, and
// that it shares with another process.
func (o *Observer) ownMemoryLimits() []cgroup {
	return slices.DeleteFunc(o.ownCgroups("memory"), func(c cgroup) bool { return !c.limitsMemory() || o.agentIsAlone(c) })
}

// agentIsAlone reports whether c is one of the agent's cgroups, and has no other process
// in or below it. No eviction can then relieve its limit.
func (o *Observer) agentIsAlone(c cgroup) bool {
	if !slices.ContainsFunc(o.ownCgroups(c.controller), func(own cgroup) bool { return own.path == c.path }) {
		return false
	}
	processes := 0
	_ = fs.WalkDir(c.fsys, c.dir(), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "cgroup.procs" {
			list, _ := readFile(c.fsys, name) // the cgroup may have gone
			processes += strings.Count(list, "\n")
		}
		if processes > 1 {
			return fs.SkipAll
		}
		return nil
	})
	return processes == 1
}
