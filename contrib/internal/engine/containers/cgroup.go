package containers

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"strings"

	"github.com/podrig/podrig/pleg"
)

// Cgroups is the node's cgroups. A path that ends in ".slice" is systemd's.
type Cgroups interface {
	// Create makes a cgroup with that weight for the CPU, if it does not exist.
	Create(path string, cpuShares int64) error
	// Remove kills a cgroup's processes and removes it, if it exists.
	Remove(path string) error
	// List returns the names of a cgroup's children, or none if Remove has no right to them.
	List(path string) ([]string, error)
	// Unified reports whether the node has cgroup v2.
	Unified() bool
}

// podCgroup returns the path of a pod's cgroup. The ID is in hex, because one that
// was found in the runtime could be any text.
func (e *Engine) podCgroup(id pleg.PodID) string {
	parent, prefix, suffix := e.cgroupNaming()
	return path.Join(parent, prefix+hex.EncodeToString([]byte(id))+suffix)
}

// cgroupNaming returns where the pods' cgroups are, and what surrounds the ID in their
// names. That includes the owner, because two agents may run pods with the same ID.
func (e *Engine) cgroupNaming() (parent, prefix, suffix string) {
	owner := sha256.Sum256([]byte(e.owner))
	prefix = fmt.Sprintf("pod%x_", owner[:8])
	if e.driver == Systemd {
		// A slice's name repeats its parents', joined by dashes.
		return "/podrig.slice", "podrig-" + prefix, ".slice"
	}
	return "/podrig", prefix, ""
}

// PodsWithCgroups implements engine.Engine.
func (e *Engine) PodsWithCgroups() ([]pleg.PodID, error) {
	parent, prefix, suffix := e.cgroupNaming()
	names, err := e.cgroups.List(parent)
	var ids []pleg.PodID
	for _, name := range names {
		encoded, ours := strings.CutPrefix(strings.TrimSuffix(name, suffix), prefix)
		if id, err := hex.DecodeString(encoded); ours && err == nil {
			ids = append(ids, pleg.PodID(id))
		}
	}
	return ids, err
}
