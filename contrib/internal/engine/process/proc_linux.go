package process

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/podrig/podrig/contrib/internal/engine"
	"github.com/podrig/podrig/pleg"
)

// sight is how much could be read of a process's environment.
type sight int

const (
	seen   sight = iota
	unseen       // it has none, has exited, or is another user's
	inExec       // it reads as empty for a moment
)

// markOf returns the mark that a process inherited, if any.
func markOf(p procfs.Proc) (string, sight) {
	for range 2 { // an exec may end between the two reads
		env, err := p.Environ()
		if err != nil {
			break
		}
		for _, entry := range env {
			if mark, ok := strings.CutPrefix(entry, markVariable+"="); ok {
				return mark, seen
			}
		}
		if len(env) > 0 {
			return "", seen
		}
		// The kernel sets the code's address once the environment is in place.
		if stat, err := p.Stat(); err == nil && stat.VSize > 0 && stat.StartCode == 0 {
			return "", inExec
		}
	}
	return "", unseen
}

// searchLimit ends a search on a host whose processes never stop coming.
const searchLimit = 5 * time.Second

// killMarked kills the processes whose mark has the prefix, in one look. One may
// have forked, and even gone, since the listing. So finish looks until every new
// process is plainly someone else's, which on a busy host takes a while.
func killMarked(prefix string) (finish func()) {
	settled := map[int]bool{}
	look := func() (again bool) {
		procs, _ := procfs.AllProcs() // without /proc, the process group is all we know
		for _, p := range procs {
			if settled[p.PID] {
				continue
			}
			mark, sight := markOf(p)
			ours := strings.HasPrefix(mark, prefix)
			if ours {
				_ = syscall.Kill(p.PID, syscall.SIGKILL) // fails if it has just exited
			}
			again, settled[p.PID] = again || ours || sight != seen, sight != inExec
		}
		return again
	}
	look()
	return func() {
		for deadline := time.Now().Add(searchLimit); look() && time.Now().Before(deadline); {
			time.Sleep(100 * time.Microsecond) // an exec needs the CPU to end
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
			mark, _ := markOf(p)
			id, ours = byMark[mark]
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
