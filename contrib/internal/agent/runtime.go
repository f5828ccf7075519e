//go:build unix

package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/contrib/kube/processes"
	"github.com/podrig/podrig/contrib/process"
	"github.com/podrig/podrig/contrib/prom"
)

// ProcessRuntime is the Runtime that runs commands on the host.
const ProcessRuntime = "process"

// openRuntime also creates and locks the state folder.
func openRuntime(ctx context.Context, cfg Config, state string, metrics *prom.Metrics) (kube.Runtime, error) {
	if cfg.Runtime == ProcessRuntime {
		return processes.Open(ctx, state, processes.Config{Process: process.Config{Adopt: cfg.Adopt, CacheAsUsed: cfg.CacheAsUsed, Logger: cfg.Logger}})
	}
	if !strings.HasPrefix(cfg.Runtime, "unix://") {
		return nil, fmt.Errorf("runtime %q is neither %s nor unix:///PATH", cfg.Runtime, ProcessRuntime)
	}
	node, err := cri.Open(ctx, cfg.Runtime, state, cri.NodeConfig{
		NoWatch: cfg.NoWatch, CgroupDriver: cfg.CgroupDriver, CacheAsUsed: cfg.CacheAsUsed,
		OnCall: metrics.RuntimeOperations(), Logger: cfg.Logger,
	})
	if err == nil && cfg.StateDir == "" {
		if err := checkForOrphans(ctx, node, state); err != nil {
			return nil, errors.Join(err, node.Close())
		}
	}
	return node, err
}

// checkForOrphans is for a state folder that was not named. Its path depends on the flags and
// the environment, and an agent sees only the pods that were started from that path.
func checkForOrphans(ctx context.Context, node *cri.Node, state string) error {
	own, err := node.List(ctx)
	if err != nil || len(own) > 0 {
		return err
	}
	others, err := node.OtherPods(ctx)
	if err != nil || len(others) == 0 {
		return err
	}
	other, where := others[0], others[0].Dir
	if where == "" {
		where = "in its log, after state="
	}
	return fmt.Errorf("the runtime has pods, such as %s/%s, of an agent whose state folder is %s. "+
		"Pass that as --state-dir to take them over, or --state-dir %s to run beside them", other.Namespace, other.Name, where, state)
}
