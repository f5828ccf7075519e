package hoststats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/internal/guard"
)

// Config says what an [Observer] looks at. Its zero value suits an agent that runs pods
// as its own processes, with their files on /.
type Config struct {
	// Cgroup is the cgroup that stands for the node, and "/" is the whole machine.
	//
	// By default the node is the machine, within the limits of the agent's own cgroup and
	// its ancestors, such as a systemd unit's MemoryMax= and TasksMax=. Such a limit counts
	// only where the pods are under it too. So it does not if the agent is alone under it,
	// if PodsCgroup is outside it, or if there is an ImageFS and no PodsCgroup.
	Cgroup string
	// PodsCgroup is the cgroup that holds all pods. With none, there is no reading of
	// allocatableMemory.available.
	PodsCgroup string
	// CacheAsUsed counts active page cache and reclaimable slab as used, as the kubelet
	// does. A pod can then be evicted for reading a file twice.
	CacheAsUsed bool
	// NoKernelMemory makes the root's working set the kubelet's, which misses what the
	// kernel holds. It is for a host whose kernel gives back memory that it does not
	// report as available, as ZFS does with its cache.
	NoKernelMemory bool

	// NodeFS is a path on the filesystem with the pods' logs and local volumes. The
	// default is /.
	NodeFS string
	// ImageFS is a path on the filesystem with a container runtime's images. With none,
	// there are no readings of imagefs and containerfs.
	ImageFS string
	// LayersOnNodeFS says that containers' writable layers are on NodeFS, and not
	// with the images.
	LayersOnNodeFS bool

	// FS holds proc and sys. The default is os.DirFS("/"). Set it to where the host's
	// are mounted in a container, or to fixtures, which work on any system. NodeFS
	// and ImageFS are not looked up in it.
	FS fs.FS
}

// Observer reads a node's signals afresh on each call. It is safe for concurrent use.
type Observer struct {
	cfg       Config
	statFS    func(path string) (filesystem, error)
	diskReads guard.Serial[eviction.Observation]
}

var (
	_ eviction.Observer = (*Observer)(nil)
	_ eviction.Watcher  = (*Observer)(nil)
)

// New returns an Observer. It reads nothing, so cgroups and paths may come later.
func New(cfg Config) (*Observer, error) {
	if cfg.FS == nil {
		if runtime.GOOS != "linux" {
			return nil, fmt.Errorf("hoststats: %s: %w", runtime.GOOS, errors.ErrUnsupported)
		}
		cfg.FS = os.DirFS("/")
	}
	c := conf.For("hoststats: Config")
	if _, err := cgroupPath(cfg.Cgroup); err != nil {
		c.Fail("Cgroup", "is a "+err.Error())
	}
	if _, err := cgroupPath(cfg.PodsCgroup); err != nil {
		c.Fail("PodsCgroup", "is a "+err.Error())
	}
	if err := c.Err(); err != nil {
		return nil, err
	}
	cfg.NodeFS = cmp.Or(cfg.NodeFS, "/")
	return &Observer{cfg: cfg, statFS: statFS}, nil
}

// Observe reads the signals of Memory, EphemeralStorage or PIDs. If only some reads
// fail, it returns the rest along with the error.
//
// If a filesystem hangs, Observe returns when ctx ends. The system call cannot be
// interrupted, so one goroutine stays in it, and later calls wait for that one.
func (o *Observer) Observe(ctx context.Context, resource eviction.Resource) (obs eviction.Observation, err error) {
	switch resource {
	case eviction.Memory:
		obs, err = o.observeMemory()
	case eviction.EphemeralStorage:
		obs, err = o.observeDisks(ctx)
	case eviction.PIDs:
		obs, err = o.observePIDs()
	default:
		err = errors.ErrUnsupported
	}
	if err != nil {
		err = fmt.Errorf("hoststats: observe %s: %w", resource, err)
	}
	return obs, err
}

// MemoryCapacity returns the memory that the node has for pods, in bytes: the machine's
// less huge pages, or the node's limit if that is lower. See [Config.Cgroup].
func (o *Observer) MemoryCapacity() (int64, error) {
	// An agent asks at its start, when it is still alone under its limits.
	limits := slices.DeleteFunc(o.ownCgroups("memory"), func(c cgroup) bool { return !c.limitsMemory() })
	reading, err := o.memory(o.cfg.Cgroup, limits...)
	if err != nil {
		return 0, fmt.Errorf("hoststats: memory capacity: %w", err)
	}
	return reading.Capacity, nil
}

// Usage measures one pod's cgroup, with those below it, for an [eviction.Evictor].
// It fills in the fields that belong to resource, which is Memory or PIDs. If the
// cgroup is gone, the error is [fs.ErrNotExist]. If it lacks the controller, the error
// names that, and is [errors.ErrUnsupported].
func (o *Observer) Usage(ctx context.Context, cgroup string, resource eviction.Resource) (usage eviction.Usage, err error) {
	switch {
	case ctx.Err() != nil:
		err = ctx.Err()
	case cgroup == "":
		// As the root, it would blame one pod for all that the node uses.
		err = errors.New("the cgroup's path is empty")
	case resource == eviction.Memory:
		usage, err = o.measure("memory", cgroup, o.podMemory)
	case resource == eviction.PIDs:
		usage, err = o.measure("pids", cgroup, podTasks)
	default:
		err = errors.ErrUnsupported
	}
	if err != nil {
		return eviction.Usage{}, fmt.Errorf("hoststats: usage of %s: %w", resource, err)
	}
	return usage, nil
}

func (o *Observer) measure(controller, name string, read func(cgroup) (eviction.Usage, error)) (eviction.Usage, error) {
	c, err := findCgroup(o.cfg.FS, controller, name)
	if err != nil {
		return eviction.Usage{}, err
	}
	usage, err := read(c)
	return usage, c.explain(err)
}

// nodeCgroups returns the cgroups whose limits all pods share: Config.Cgroup,
// Config.PodsCgroup, the agent's own, and their ancestors.
func (o *Observer) nodeCgroups(controller string) ([]cgroup, error) {
	all := o.ownCgroups(controller)
	for _, name := range []string{o.cfg.Cgroup, o.cfg.PodsCgroup} {
		c, err := findCgroup(o.cfg.FS, controller, name)
		if err != nil {
			return nil, err
		}
		for level := range c.withAncestors() {
			if !slices.ContainsFunc(all, func(seen cgroup) bool { return seen.path == level.path }) {
				all = append(all, level)
			}
		}
	}
	return all, nil
}
