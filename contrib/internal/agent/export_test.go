//go:build unix

package agent

import (
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

// Evict ends a pod with no grace period, as a hard threshold does.
func (a *Agent) Evict(id pleg.PodID) { a.workers.Stop(id, 0, nil) }

// Workers returns the state of each pod's worker.
func (a *Agent) Workers() []lifecycle.KeySnapshot { return a.workers.Snapshot().Keys }
