package containers

import (
	"crypto/sha256"
	"fmt"

	"github.com/podrig/podrig/pleg"
)

// Cgroups is the node's cgroups. A path that ends in ".slice" is systemd's.
type Cgroups interface {
	// Create makes a cgroup with that weight for the CPU, if it does not exist.
	Create(path string, cpuShares int64) error
	// Remove removes a cgroup that has no processes, if it exists.
	Remove(path string) error
	// Unified reports whether the node has cgroup v2.
	Unified() bool
}

// podCgroup returns the path of a pod's cgroup. Its name is a hash, because an ID
// that was found in the runtime could be any text, and two agents may run pods
// with the same ID.
func (e *Engine) podCgroup(id pleg.PodID) string {
	sum := sha256.Sum256([]byte(e.owner + "/" + string(id)))
	if e.driver == Systemd {
		// A slice's name repeats its parents', joined by dashes.
		return fmt.Sprintf("/podrig.slice/podrig-pod%x.slice", sum[:12])
	}
	return fmt.Sprintf("/podrig/pod%x", sum[:12])
}
