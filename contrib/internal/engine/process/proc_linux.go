package process

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/podrig/podrig/contrib/internal/engine"
	"github.com/podrig/podrig/pleg"
)

// markOf returns the mark that a process inherited, if any.
func markOf(p procfs.Proc) string {
	env, _ := p.Environ() // fails for what has exited, or is another user's
	for _, entry := range env {
		if mark, ok := strings.CutPrefix(entry, markVariable+"="); ok {
			return mark
		}
	}
	return ""
}

// killMarked kills the processes whose mark has the prefix, and looks again
// for what they forked meanwhile.
func killMarked(prefix string) {
	killed := map[int]bool{}
	for found := true; found; {
		found = false
		procs, _ := procfs.AllProcs() // without /proc, the process group is all we know
		for _, p := range procs {
			if !killed[p.PID] && strings.HasPrefix(markOf(p), prefix) {
				killed[p.PID] = true
				found = syscall.Kill(p.PID, syscall.SIGKILL) == nil || found
			}
		}
	}
}

func measure(podOf map[*group]pleg.PodID) (map[pleg.PodID]engine.Usage, error) {
	bySession, byMark := map[int]pleg.PodID{}, map[string]pleg.PodID{}
	for g, id := range podOf {
		bySession[g.cmd.Process.Pid], byMark[g.mark] = id, id
	}
	procs, err := procfs.AllProcs()
	if err != nil {
		return nil, err
	}
	usage := map[pleg.PodID]engine.Usage{}
	for _, p := range procs {
		stat, err := p.Stat()
		if err != nil || stat.RSS == 0 {
			continue // gone, or a kernel thread
		}
		id, ours := bySession[stat.Session]
		if !ours {
			id, ours = byMark[markOf(p)]
		}
		if ours {
			u := usage[id]
			u.MemoryBytes += int64(stat.ResidentMemory())
			u.Processes += int64(stat.NumThreads)
			usage[id] = u
		}
	}
	return usage, nil
}

// adjustOOMScore does what it may: only root can lower a score.
func adjustOOMScore(pid, score int) {
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte(strconv.Itoa(score)), 0)
}
