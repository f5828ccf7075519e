//go:build unix

package process

import (
	"log/slog"

	"github.com/podrig/podrig/internal/conf"
)

// Config configures a Runtime. Its zero value works.
type Config struct {
	// Adopt lets containers outlive the agent, and takes over those of the last agent.
	// Without it, Open kills whatever the last agent left.
	Adopt bool

	// MaxLogBytes is the size at which a log is rotated. Default: 10 MiB.
	MaxLogBytes int
	// MaxLogFiles is how many files an instance's log may have, the current one
	// included. It is at least 2. Default: 5.
	MaxLogFiles int

	// Cgroup is the cgroup to make the pods' cgroups in, as a path from the top of
	// /sys/fs/cgroup. Open fails if it cannot be used. The default is the cgroup that
	// systemd, from version 251, marked as delegated to the agent, or else none.
	// Cgroups need Linux 5.14. The kernel counts memory only below a cgroup that holds no
	// process, so give a unit both Delegate=yes and DelegateSubgroup=agent.
	Cgroup string
	// NoCgroup makes no cgroups.
	NoCgroup bool
	// CacheAsUsed makes [Runtime.Usage] count a cgroup's page cache, as the field of that
	// name in hoststats.Config does for the node.
	CacheAsUsed bool

	// Logger is told of failures that no call can return, such as a log's full disk.
	Logger *slog.Logger
}

func (c Config) withDefaults() (Config, error) {
	fields := conf.For("process: Config")
	fields.Int("MaxLogBytes", &c.MaxLogBytes, 10<<20)
	fields.Int("MaxLogFiles", &c.MaxLogFiles, 5)
	if c.MaxLogFiles == 1 {
		fields.Fail("MaxLogFiles", "must be at least 2")
	}
	c.Logger = conf.Logger(c.Logger)
	return c, fields.Err()
}

// Container describes a command to start.
type Container struct {
	// Name tells the container from its pod's others. Package podrun sets it, and
	// Start requires it.
	Name string
	// Command is the program and its arguments, which no shell interprets. A program
	// without a slash is looked for in the container's PATH. It is required.
	Command []string
	// Env holds "NAME=value" entries, of which a name's last counts. Of the agent's own
	// variables only PATH is passed on. PWD is set to Dir.
	Env []string
	// Dir is the working directory. Default: "/".
	Dir string
	// LogDir is the folder of this container's logs, and is created if need be.
	// Default: logs/POD/NAME in the Runtime's folder.
	LogDir string
	// OOMScoreAdj is set on Linux where the kernel permits it: only root can lower a score.
	OOMScoreAdj int

	// Image, PodName and PodNamespace are only shown in the status. An agent can keep a
	// version in Image, to tell what an adopted container runs.
	Image, PodName, PodNamespace string
}
