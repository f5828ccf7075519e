package hoststats

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"
)

const cgroupMount = "sys/fs/cgroup"

// cgroup is one cgroup in the hierarchy of one controller. It need not exist.
type cgroup struct {
	fsys       fs.FS
	controller string
	mount      string // the hierarchy's top in fsys
	path       string // from that top, which is "/"
	v2         bool
}

// cgroupPath returns name as a clean path from its hierarchy's top.
func cgroupPath(name string) (string, error) {
	if slices.Contains(strings.Split(name, "/"), "..") {
		return "", fmt.Errorf(`bad cgroup path %q: want one without "..", such as /kubepods`, name)
	}
	return path.Clean("/" + name), nil
}

// findCgroup looks for the controller's hierarchy. On a hybrid host, each
// controller is on whichever version it was bound to.
func findCgroup(fsys fs.FS, controller, name string) (cgroup, error) {
	clean, err := cgroupPath(name)
	if err != nil {
		return cgroup{}, err
	}
	for _, mount := range []string{cgroupMount, cgroupMount + "/unified"} {
		top := cgroup{fsys: fsys, controller: controller, mount: mount, path: "/", v2: true}
		enabled, err := top.listsController()
		if err != nil {
			return cgroup{}, err
		}
		if enabled {
			top.path = clean
			return top, nil
		}
	}
	mount := cgroupMount + "/" + controller
	if missing(fsys, mount) {
		// Not ErrNotExist, which tells the caller that a pod has gone.
		return cgroup{}, fmt.Errorf("no %s controller is mounted under /%s: %w", controller, cgroupMount, errors.ErrUnsupported)
	}
	return cgroup{fsys: fsys, controller: controller, mount: mount, path: clean}, nil
}

func (c cgroup) dir() string                       { return path.Join(c.mount, c.path) }
func (c cgroup) file(name string) string           { return c.dir() + "/" + name }
func (c cgroup) number(name string) (int64, error) { return readNumber(c.fsys, c.file(name)) }
func (c cgroup) stats(name string) *statFile       { return readStatFile(c.fsys, c.file(name)) }

// withAncestors yields c, and then each cgroup above it.
func (c cgroup) withAncestors() iter.Seq[cgroup] {
	return func(yield func(cgroup) bool) {
		for level := c; yield(level) && level.path != "/"; {
			level.path = path.Dir(level.path)
		}
	}
}

// isRoot reports whether c is the whole machine. The top of a cgroup namespace is
// not, and has the same files as any other cgroup.
func (c cgroup) isRoot() bool {
	switch {
	case c.path != "/":
		return false
	case c.v2:
		return missing(c.fsys, c.file("memory.current"))
	default:
		return !missing(c.fsys, c.file("release_agent"))
	}
}

// limitsMemory reports whether c has a limit on memory of its own.
func (c cgroup) limitsMemory() bool {
	file := "memory.limit_in_bytes"
	if c.v2 {
		file = "memory.max"
	}
	limit, err := c.number(file)
	return err == nil && limit < 1<<62 // version 1 writes no limit as nearly 2⁶³
}

// listsController reports whether c is on version 2, and has its controller there.
func (c cgroup) listsController() (bool, error) {
	list, err := readFile(c.fsys, c.file("cgroup.controllers"))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return slices.Contains(strings.Fields(list), c.controller), err
}

// explain makes the error of a read say whether c is gone or only lacks its
// controller. The same file is missing either way.
func (c cgroup) explain(err error) error {
	var missingFile *fs.PathError
	switch {
	case err == nil:
		return nil
	case c.gone():
		// A file that was open when its cgroup went fails with ENODEV.
		return fmt.Errorf("the cgroup %s, at %s: %w", c.path, c.dir(), fs.ErrNotExist)
	case !errors.Is(err, fs.ErrNotExist) || !errors.As(err, &missingFile):
		return err
	}
	if enabled, _ := c.listsController(); enabled {
		return err // it is being removed
	}
	return fmt.Errorf("the %s controller is not enabled for the cgroup %s: no file %s: %w", c.controller, c.path, missingFile.Path, errors.ErrUnsupported)
}

// gone looks in both hierarchies, because on version 1 a cgroup may be in only one.
func (c cgroup) gone() bool {
	for _, controller := range []string{"memory", "pids"} {
		if other, err := findCgroup(c.fsys, controller, c.path); err == nil && !missing(c.fsys, other.dir()) {
			return false
		}
	}
	return true
}

func missing(fsys fs.FS, name string) bool {
	_, err := fs.Stat(fsys, name)
	return errors.Is(err, fs.ErrNotExist)
}
