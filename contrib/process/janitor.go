//go:build unix

package process

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// janitorScript keeps a set of process groups, and kills them when its input ends,
// which the kernel sees to even if the agent gets SIGKILL. It then kills the cgroup $2
// and the processes that have $1 in their environment, where those are given.
const janitorScript = `trap '' HUP INT TERM
while read -r verb id; do
	case $verb in
	add) eval "group_$id=1" ;;
	remove) unset "group_$id" ;;
	quit) exit 0 ;;
	esac
done
set | while IFS='_=' read -r name id rest; do
	[ "$name" = group ] && kill -s KILL -- "-$id"
done
[ -n "$2" ] && echo 1 >"$2/cgroup.kill"
[ -n "$1" ] && cd /proc && for round in 1 2 3 4 5; do
	found=$(printf '%s/environ\n' [0-9]* | xargs grep -lsF -- "$1")
	[ -n "$found" ] || break
	for file in $found; do kill -s KILL "${file%/environ}"; done
done
exit 0`

// janitor is a shell that outlives the agent just long enough to kill what must not.
type janitor struct {
	cmd      *exec.Cmd
	input    io.WriteCloser
	logger   *slog.Logger
	warnOnce sync.Once
}

func (r *Runtime) startJanitor() (*janitor, error) {
	var marked, cgroupFolder string
	if !r.cfg.Adopt { // with Adopt it has only the commands of Exec to kill
		marked, cgroupFolder = markVariable+"="+r.owner+"/", string(r.cgroup)
	}
	cmd := exec.Command("/bin/sh", "-c", janitorScript, "podrig-janitor", marked, cgroupFolder)
	cmd.Env = []string{"PATH=" + defaultPath + ":" + os.Getenv("PATH")}
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of the terminal's Ctrl-C
	// It shares the folder's lock, so that it never meets the next agent's processes.
	cmd.ExtraFiles = []*os.File{r.lock}
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("starting the shell that cleans up after the agent: %w", err)
	}
	return &janitor{cmd: cmd, input: input, logger: r.cfg.Logger}, nil
}

// remember only warns if the janitor was killed. Refusing to run pods would be worse than
// leaving them for the next Open to kill.
func (j *janitor) remember(g *group) {
	if _, err := fmt.Fprintln(j.input, "add", g.pid); err != nil {
		j.warnOnce.Do(func() { j.logger.Warn("processes will outlive the agent if it is killed", "err", err) })
	}
}

func (j *janitor) forget(g *group) { fmt.Fprintln(j.input, "remove", g.pid) }

// close ends a janitor that has nothing to do, since all was killed already.
func (j *janitor) close() {
	fmt.Fprintln(j.input, "quit")
	_ = j.cmd.Wait()
}
