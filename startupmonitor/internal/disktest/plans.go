package disktest

import "syscall"

// Plan is one way for a job to go wrong, from some step on.
type Plan struct {
	// fails is told how many steps have passed since the chosen one.
	fails func(since int, needsSpace bool) bool
	// keep is for the power cut that follows. It is nil if there is none.
	keep func(dir string) bool
}

// Plans returns the plans by name. In some of them the folder with the base name
// liveDir reaches the disk before all others, or after them.
func Plans(liveDir string) map[string]Plan {
	crash := func(since int, _ bool) bool { return since >= 0 }
	return map[string]Plan{
		"one error":                         {fails: func(since int, _ bool) bool { return since == 0 }},
		"disk full":                         {fails: func(since int, needsSpace bool) bool { return since >= 0 && needsSpace }},
		"crash, nothing lost":               {fails: crash},
		"crash, all unsynced lost":          {crash, func(string) bool { return false }},
		"crash, only data lost":             {crash, func(string) bool { return true }},
		"crash, only the live folder kept":  {crash, func(dir string) bool { return dir == liveDir }},
		"crash, only the live folder stale": {crash, func(dir string) bool { return dir != liveDir }},
	}
}

// Run runs job while files fails with ENOSPC as planned, from that step on. It calls
// check after each change and after the power cut, and reports whether the job got as
// far as the step.
func (p Plan) Run(files *FS, step int, check func(), job func() error) (reached bool, err error) {
	steps := 0
	checked := files.changes
	files.Fault = func(needsSpace bool) error {
		if checked != files.changes {
			checked = files.changes
			check()
		}
		since := steps - step
		steps++
		if p.fails(since, needsSpace) {
			return syscall.ENOSPC
		}
		return nil
	}
	err = job()
	files.Fault = nil
	if p.keep != nil {
		files.PowerCut(p.keep)
	}
	check()
	return steps > step, err
}

// Full is a Fault: no step that needs space succeeds.
func Full(needsSpace bool) error {
	if needsSpace {
		return syscall.ENOSPC
	}
	return nil
}
