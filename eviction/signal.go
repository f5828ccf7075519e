package eviction

import (
	"fmt"
	"slices"
)

// Signal names something that a threshold watches.
type Signal string

// The kubelet's signals.
const (
	MemoryAvailable            Signal = "memory.available"
	AllocatableMemoryAvailable Signal = "allocatableMemory.available" // of the cgroup that holds all pods
	NodeFSAvailable            Signal = "nodefs.available"
	NodeFSInodesFree           Signal = "nodefs.inodesFree"
	ImageFSAvailable           Signal = "imagefs.available"
	ImageFSInodesFree          Signal = "imagefs.inodesFree"
	ContainerFSAvailable       Signal = "containerfs.available"
	ContainerFSInodesFree      Signal = "containerfs.inodesFree"
	PIDAvailable               Signal = "pid.available"
)

// MemoryStall is the share of the last 10 seconds for which the node waited for memory
// that it was short of. Its threshold is a percentage, and is met above its value:
// memory.stall>30%. Its [Reading] is in microseconds, and has as Available the time
// without a stall. A [Manager] works it out from [Stall]; a [Policy] needs it in Signals.
const MemoryStall Signal = "memory.stall"

// Both lists are in the order in which they are acted on. Disk is last because it
// is the slow one, and what comes later waits for what comes earlier.
var (
	pressured = [...]Resource{Memory, PIDs, EphemeralStorage}
	signals   = [...]Signal{
		MemoryAvailable, AllocatableMemoryAvailable, MemoryStall, PIDAvailable,
		NodeFSAvailable, NodeFSInodesFree, ImageFSAvailable, ImageFSInodesFree, ContainerFSAvailable, ContainerFSInodesFree,
	}
)

// Resource returns Memory, EphemeralStorage or PIDs, or "" for an unknown signal.
func (s Signal) Resource() Resource {
	switch s {
	case MemoryAvailable, AllocatableMemoryAvailable, MemoryStall:
		return Memory
	case NodeFSAvailable, NodeFSInodesFree, ImageFSAvailable, ImageFSInodesFree, ContainerFSAvailable, ContainerFSInodesFree:
		return EphemeralStorage
	case PIDAvailable:
		return PIDs
	}
	return ""
}

// Condition returns the condition that a threshold of s sets, or "" for an unknown signal.
func (s Signal) Condition() Condition { return conditionOf[s.Resource()] }

func (s Signal) countsInodes() bool {
	return s == NodeFSInodesFree || s == ImageFSInodesFree || s == ContainerFSInodesFree
}

// countsBytes reports whether s ranks pods by what they can request.
func (s Signal) countsBytes() bool { return s != PIDAvailable && !s.countsInodes() }

func (s Signal) onImageFS() bool { return s == ImageFSAvailable || s == ImageFSInodesFree }

func (s Signal) onNodeFS() bool { return s == NodeFSAvailable || s == NodeFSInodesFree }

// operator is the comparison in a threshold of s.
func (s Signal) operator() string {
	if s == MemoryStall {
		return ">"
	}
	return "<"
}

func (s Signal) check() error {
	if !slices.Contains(signals[:], s) {
		return fmt.Errorf("unknown signal %q: want one of %v", s, signals)
	}
	return nil
}

// Condition is a kind of pressure that a node reports.
type Condition string

// The conditions, spelled as a Node's status spells them.
const (
	MemoryPressure Condition = "MemoryPressure"
	DiskPressure   Condition = "DiskPressure"
	PIDPressure    Condition = "PIDPressure"
)

var conditionOf = map[Resource]Condition{Memory: MemoryPressure, EphemeralStorage: DiskPressure, PIDs: PIDPressure}
