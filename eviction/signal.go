package eviction

import (
	"fmt"
	"strconv"

	"github.com/podrig/podrig/internal/quantity"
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

// MemoryStall is the share of the last 10 seconds for which all the node's tasks waited for
// memory. Its threshold is a percentage, and is met above its value: memory.stall>30%.
//
// A stall counts only while the node itself is short of memory, and without the part of the
// pods that hit their own limit. After any eviction it counts from zero again. A pod that
// keeps a CPU busy lowers it, since not all tasks then wait.
//
// A [Manager] works it out from [Stall]. For that it samples memory each second, and measures
// the pods too while the node is short and stalls. If the Observer reports no stall, the
// default threshold is silently off, and one that you set is an error in each sample. A
// [Policy] needs it in Signals, in microseconds, with the time without a stall as Available.
const MemoryStall Signal = "memory.stall"

// signalKind is all that sets one signal apart from the others.
type signalKind struct {
	signal   Signal
	resource Resource
	unit     unit
	fs       filesystem
	// kubeletDefault and ownDefault are its hard threshold unless the Settings say otherwise.
	kubeletDefault, ownDefault Amount
	// alsoFor is a signal that gets this one's thresholds, unless it has its own.
	alsoFor Signal
}

// signalKinds is in the order in which the signals are acted on. A new signal needs a row here,
// and an Observer that reads it: those of hoststats, evictiontest and contrib/kube.
var signalKinds = []signalKind{
	{signal: MemoryAvailable, resource: Memory, unit: unitBytes, kubeletDefault: Amount{Quantity: 100 << 20}, alsoFor: AllocatableMemoryAvailable},
	{signal: AllocatableMemoryAvailable, resource: Memory, unit: unitBytes},
	{signal: MemoryStall, resource: Memory, unit: unitTime, ownDefault: Amount{Percent: 30}},
	{signal: PIDAvailable, resource: PIDs, unit: unitPIDs, ownDefault: Amount{Percent: 5}},
	{signal: NodeFSAvailable, resource: EphemeralStorage, unit: unitBytes, fs: nodeFS, kubeletDefault: Amount{Percent: 10}, alsoFor: ContainerFSAvailable},
	{signal: NodeFSInodesFree, resource: EphemeralStorage, unit: unitInodes, fs: nodeFS, kubeletDefault: Amount{Percent: 5}, alsoFor: ContainerFSInodesFree},
	{signal: ImageFSAvailable, resource: EphemeralStorage, unit: unitBytes, fs: imageFS, kubeletDefault: Amount{Percent: 15}, alsoFor: ContainerFSAvailable},
	{signal: ImageFSInodesFree, resource: EphemeralStorage, unit: unitInodes, fs: imageFS, kubeletDefault: Amount{Percent: 5}, alsoFor: ContainerFSInodesFree},
	{signal: ContainerFSAvailable, resource: EphemeralStorage, unit: unitBytes, fs: containerFS},
	{signal: ContainerFSInodesFree, resource: EphemeralStorage, unit: unitInodes, fs: containerFS},
}

// pressured has the resources in the same order. Disk is last because it is the slow
// one, and what comes later waits for what comes earlier.
var pressured = [...]Resource{Memory, PIDs, EphemeralStorage}

type filesystem int

const (
	noFS filesystem = iota
	nodeFS
	imageFS
	containerFS
)

// unit is what a signal's readings count.
type unit int

const (
	unitBytes unit = iota
	unitInodes
	unitPIDs
	unitTime // its threshold is a share of the time that may be lost, and not what has to be left
)

// requested reports whether pods are ranked by bytes, which they can request.
func (u unit) requested() bool { return u == unitBytes || u == unitTime }

// operator is the comparison in a threshold.
func (u unit) operator() string {
	if u == unitTime {
		return ">"
	}
	return "<"
}

// format writes an amount that is available out of capacity, as a threshold would have it.
func (u unit) format(available, capacity int64) string {
	switch u {
	case unitBytes:
		return quantity.Format(available)
	case unitTime:
		return fmt.Sprintf("%.4g%%", 100*float64(capacity-available)/float64(max(capacity, 1)))
	default:
		return strconv.FormatInt(available, 10)
	}
}

// kind is zero for an unknown signal.
func (s Signal) kind() signalKind {
	for _, kind := range signalKinds {
		if kind.signal == s {
			return kind
		}
	}
	return signalKind{}
}

// Resource returns Memory, EphemeralStorage or PIDs, or "" for an unknown signal.
func (s Signal) Resource() Resource { return s.kind().resource }

// Condition returns the condition that a threshold of s sets, or "" for an unknown signal.
func (s Signal) Condition() Condition { return conditionOf[s.Resource()] }

func (s Signal) operator() string { return s.kind().unit.operator() }

func (s Signal) check() error {
	if s.Resource() != "" {
		return nil
	}
	var known []Signal
	for _, kind := range signalKinds {
		known = append(known, kind.signal)
	}
	return fmt.Errorf("unknown signal %q: want one of %v", excerpt(string(s)), known)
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
