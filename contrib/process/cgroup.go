//go:build unix

package process

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// cgroup is the folder of a cgroup of version 2. The methods of noCgroup do nothing.
type cgroup string

const (
	noCgroup   cgroup = ""
	cgroupRoot cgroup = "/sys/fs/cgroup"
)

// Cgroup returns the cgroup that holds the pods' cgroups, as a path from the top of
// /sys/fs/cgroup, or "" if they have none. It suits hoststats.Config.PodsCgroup where the
// kernel counts the pods' memory.
func (r *Runtime) Cgroup() string { return r.cgroup.path() }

// openCgroup returns the cgroup of that name for the pods, or noCgroup.
func openCgroup(cfg Config, name string) (cgroup, error) {
	if cfg.NoCgroup {
		return noCgroup, nil
	}
	if cfg.Cgroup != "" {
		c, err := cgroupRoot.child(filepath.Clean("/" + cfg.Cgroup)).createForPods(name)
		if err != nil {
			return noCgroup, fmt.Errorf("Config.Cgroup: %w", err)
		}
		return c, nil
	}
	c, err := delegatedCgroup().createForPods(name)
	if err != nil {
		cfg.Logger.Warn("cannot use the delegated cgroup, so pods have none", "err", err)
	}
	return c, nil
}

// delegatedCgroup returns the agent's cgroup if that is marked as delegated, or its
// parent if the agent is in a subgroup of the unit.
func delegatedCgroup() cgroup {
	lines, _ := os.ReadFile("/proc/self/cgroup") // only Linux has it
	for line := range strings.Lines(string(lines)) {
		path, ok := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "0::")
		if !ok {
			continue
		}
		for _, candidate := range []string{path, filepath.Dir(path)} {
			// The mark on a user's service manager is for that manager, not for its units.
			userManager := strings.HasPrefix(filepath.Base(candidate), "user@")
			if c := cgroupRoot.child(candidate); !userManager && isDelegated(string(c)) {
				return c
			}
		}
	}
	return noCgroup
}

func (c cgroup) createForPods(name string) (cgroup, error) {
	if c == noCgroup {
		return noCgroup, nil
	}
	if _, err := os.Stat(c.file("cgroup.controllers")); err != nil {
		return noCgroup, fmt.Errorf("%s is not a cgroup of version 2: %w", c, err)
	}
	pods := c.child(name)
	if err := pods.create(); err != nil {
		return noCgroup, err
	}
	if _, err := os.Stat(pods.file("cgroup.kill")); err != nil {
		_ = os.Remove(string(pods))
		return noCgroup, fmt.Errorf("killing a cgroup needs Linux 5.14: %w", err)
	}
	// This fails if c holds a process or lacks a controller. Usage then reads /proc.
	for _, parent := range []cgroup{c, pods} {
		_ = parent.write("cgroup.subtree_control", "+memory +pids")
	}
	return pods, nil
}

func (c cgroup) child(name string) cgroup {
	if c == noCgroup {
		return noCgroup
	}
	return cgroup(c.file(name))
}

func (c cgroup) children() (children []cgroup) {
	entries, _ := os.ReadDir(string(c)) // a cgroup that is gone has none
	for _, entry := range entries {
		if entry.IsDir() {
			children = append(children, c.child(entry.Name()))
		}
	}
	return children
}

func (c cgroup) path() string { return strings.TrimPrefix(string(c), string(cgroupRoot)) }

func (c cgroup) file(name string) string { return filepath.Join(string(c), name) }

func (c cgroup) write(name, value string) error {
	if c == noCgroup {
		return nil
	}
	file, err := os.OpenFile(c.file(name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}

func (c cgroup) create() error {
	if c == noCgroup {
		return nil
	}
	return os.MkdirAll(string(c), 0o755)
}

// destroy kills all that is in the cgroup or below it, and removes it once they are dead.
func (c cgroup) destroy(ctx context.Context) error {
	if c == noCgroup {
		return nil
	}
	err := c.write("cgroup.kill", "1")
	if err == nil {
		err = retry(ctx, syscall.EBUSY, c.removeTree)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (c cgroup) removeTree() error {
	for _, child := range c.children() {
		_ = child.removeTree() // one that stays keeps c busy
	}
	return os.Remove(string(c))
}
