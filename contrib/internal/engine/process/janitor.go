//go:build unix

package process

import (
	"fmt"
	"io"
	"os/exec"
	"syscall"
)

// janitorScript keeps a list of process groups, and kills them when its input
// ends, which the kernel sees to even if the agent gets SIGKILL.
const janitorScript = `groups=' '
while read -r verb id; do
	case $verb in
	add) groups="$groups$id " ;;
	remove) groups="${groups%% $id *} ${groups#* $id }" ;;
	esac
done
for id in $groups; do kill -s KILL -- "-$id"; done
exit 0`

// janitor is a shell that outlives the agent just long enough to clean up.
type janitor struct {
	cmd   *exec.Cmd
	input io.WriteCloser
}

func startJanitor() (*janitor, error) {
	cmd := exec.Command("/bin/sh", "-c", janitorScript)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of the terminal's Ctrl-C
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("starting the process runtime's janitor: %w", err)
	}
	return &janitor{cmd, input}, nil
}

func (j *janitor) add(group int)    { fmt.Fprintln(j.input, "add", group) }
func (j *janitor) remove(group int) { fmt.Fprintln(j.input, "remove", group) }

func (j *janitor) close() error {
	j.input.Close()
	return j.cmd.Wait()
}
