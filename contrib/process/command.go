//go:build unix

package process

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// gateScript turns into its arguments once it has read a line, and exits if its input
// ends first. Go cannot pause between fork and exec, so a shell does the pausing.
const gateScript = `read -r PODRIG_GATE && exec "$@" </dev/null`

// defaultPath is for an agent that has no PATH to pass on.
const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

var (
	// shellName matches the variables that every shell passes on.
	shellName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	// shellOwned are the variables that dash, bash or BusyBox's shell may change.
	shellOwned = []string{
		"_", "IFS", "LINENO", "OLDPWD", "OPTERR", "OPTIND", "PPID", "PS1", "PS2", "PS4", "PWD",
		"RANDOM", "SECONDS", "SHELLOPTS", "SHLVL",
	}
)

// gatedCommand returns the gate for a command that runs as c does. It finds the usual
// reasons for a failure to start, which the gate could report only as an exit.
func gatedCommand(c Container, command []string, mark string) (*exec.Cmd, error) {
	dir := cmp.Or(c.Dir, "/")
	if _, err := os.Stat(dir + "/"); err != nil {
		return nil, fmt.Errorf("the working directory: %w", err) // exec would blame the shell
	}
	search := cmp.Or(os.Getenv("PATH"), defaultPath)
	var throughShell, afterShell []string
	for _, entry := range c.Env {
		name, value, ok := strings.Cut(entry, "=")
		switch {
		case !ok || name == "":
			return nil, fmt.Errorf("the variable %q is not NAME=value", entry)
		case name == "PATH":
			search = value
		case shellName.MatchString(name) && !slices.Contains(shellOwned, name):
			throughShell = append(throughShell, entry)
		default:
			afterShell = append(afterShell, entry)
		}
	}
	if err := findProgram(command[0], search, dir); err != nil {
		return nil, err
	}
	if len(afterShell) > 0 {
		if strings.Contains(command[0], "=") { // env would take it for a variable
			name, _, _ := strings.Cut(afterShell[0], "=")
			return nil, fmt.Errorf("the variable %q cannot be set for a program with = in its name", name)
		}
		command = slices.Concat([]string{"/usr/bin/env", "--"}, afterShell, command)
	}
	return &exec.Cmd{
		Path:        "/bin/sh",
		Args:        append([]string{"sh", "-c", gateScript, "sh"}, command...),
		Env:         append(throughShell, "PATH="+search, markVariable+"="+mark),
		Dir:         dir,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}, nil
}

// findProgram is exec.LookPath with the container's PATH and folder, not the agent's.
func findProgram(name, search, dir string) error {
	if strings.HasPrefix(name, "-") { // some shells' exec would take it for an option
		return fmt.Errorf("the program %q looks like an option; give its path", name)
	}
	check := func(path string) error {
		if !filepath.IsAbs(path) {
			path = dir + "/" + path
		}
		_, err := exec.LookPath(path)
		return err
	}
	if strings.Contains(name, "/") {
		return check(name)
	}
	for _, folder := range filepath.SplitList(search) {
		if check(filepath.Join(folder, name)) == nil {
			return nil
		}
	}
	return &exec.Error{Name: name, Err: exec.ErrNotFound}
}
