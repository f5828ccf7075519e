package hoststats

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

const cgroupMount = "sys/fs/cgroup"

// cgroup is one cgroup's folder in the hierarchy of one controller.
type cgroup struct {
	dir string
	top string // the hierarchy's mount point
	v2  bool
}

func (c cgroup) file(name string) string { return c.dir + "/" + name }

// cgroupPath returns name relative to its hierarchy's top.
func cgroupPath(name string) (string, error) {
	if slices.Contains(strings.Split(name, "/"), "..") {
		return "", fmt.Errorf(`bad cgroup path %q: want one without "..", such as /kubepods`, name)
	}
	return strings.Trim(name, "/"), nil
}

// findCgroup looks for the controller's hierarchy. On a hybrid host, each
// controller is on whichever version it was bound to.
func findCgroup(fsys fs.FS, controller, name string) (cgroup, error) {
	rel, err := cgroupPath(name)
	if err != nil {
		return cgroup{}, err
	}
	for _, top := range []string{cgroupMount, cgroupMount + "/unified"} {
		list, err := fs.ReadFile(fsys, top+"/cgroup.controllers")
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return cgroup{}, err
		}
		if slices.Contains(strings.Fields(string(list)), controller) {
			return cgroup{dir: path.Join(top, rel), top: top, v2: true}, nil
		}
	}
	top := cgroupMount + "/" + controller
	if _, err := fs.Stat(fsys, top); errors.Is(err, fs.ErrNotExist) {
		// Not ErrNotExist, which tells the caller that a pod has gone.
		return cgroup{}, fmt.Errorf("no %s controller is mounted under /%s: %w", controller, cgroupMount, errors.ErrUnsupported)
	}
	return cgroup{dir: path.Join(top, rel), top: top}, nil
}
