//go:build unix

package cri

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"strings"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/pleg"
)

// cgroupTree is the node's cgroups. A path that ends in ".slice" is systemd's.
type cgroupTree interface {
	// create makes a cgroup, if it does not exist, and sets its share and limits.
	create(path string, resources *runtimeapi.LinuxContainerResources) error
	// remove kills a cgroup's processes and removes it, if it exists.
	remove(path string) error
	// list returns the names of a cgroup's children, or none if remove has no right to them.
	list(path string) ([]string, error)
	// limitsSwap reports whether the cgroups below this one can be kept from swapping.
	limitsSwap(path string) bool
	// unified reports whether the node has cgroup v2.
	unified() bool
}

// podCgroup returns the path of a pod's cgroup. The ID is in hex, because one that
// was found in the runtime could be any text.
func (n *Node) podCgroup(id pleg.PodID) string {
	parent, prefix, suffix := n.cgroupNaming()
	return path.Join(parent, prefix+hex.EncodeToString([]byte(id))+suffix)
}

// cgroupNaming returns where the pods' cgroups are, and what surrounds the ID in their
// names. That includes the owner, because two agents may run pods with the same ID.
func (n *Node) cgroupNaming() (parent, prefix, suffix string) {
	owner := sha256.Sum256([]byte(n.owner))
	prefix = fmt.Sprintf("pod%x_", owner[:8])
	if n.cfg.CgroupDriver == DriverSystemd {
		// A slice's name repeats its parents', joined by dashes.
		return "/podrig.slice", "podrig-" + prefix, ".slice"
	}
	return "/podrig", prefix, ""
}

// podsWithCgroups lists the pods that have a cgroup.
func (n *Node) podsWithCgroups() ([]pleg.PodID, error) {
	parent, prefix, suffix := n.cgroupNaming()
	names, err := n.cgroups.list(parent)
	var ids []pleg.PodID
	for _, name := range names {
		encoded, ours := strings.CutPrefix(strings.TrimSuffix(name, suffix), prefix)
		if id, err := hex.DecodeString(encoded); ours && err == nil {
			ids = append(ids, pleg.PodID(id))
		}
	}
	return ids, err
}
