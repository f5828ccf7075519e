package eviction

import (
	"context"
	"time"
)

// Observer reads how much a node has left.
type Observer interface {
	// Observe reads the signals of one resource: Memory, EphemeralStorage or PIDs.
	// It should be cheap. Calls for different resources run concurrently, so one
	// that hangs holds up no other.
	//
	// It leaves out a signal that the node does not have. If only some reads fail,
	// it returns the rest along with the error, and they are used.
	Observe(ctx context.Context, resource Resource) (Observation, error)
}

// Watcher is an Observer that the kernel can tell of pressure sooner than the next
// sample would.
type Watcher interface {
	// Watch calls wake whenever resource may have run short, until ctx ends.
	// [Manager.Run] calls it once for each resource that has a threshold, and samples
	// that resource at once on each wake, or after the sample under way. So a Watcher
	// limits its own rate. If Watch returns early, sampling goes on without it, and any
	// error but [errors.ErrUnsupported] is logged.
	Watch(ctx context.Context, resource Resource, wake func()) error
}

// Observation is the state of some of a node's signals.
type Observation struct {
	Signals map[Signal]Reading
	// Layout matters only to the signals of EphemeralStorage.
	Layout Layout
	// Stall is the node's, and comes with the signals of Memory. It is nil if the
	// kernel does not report one. A Manager works out MemoryStall from it.
	Stall *Stall
	// MeasuredAt has the time of each signal that was not read just now, such as one
	// from a cache. A Manager leaves out a signal from before its last victim was gone,
	// or one shortage would cost several pods. The times have to agree with its Clock.
	MeasuredAt map[Signal]time.Time
}

// Stall has the kernel's counters of waiting for memory, for a node or a pod. Only
// their growth from one reading to the next matters.
type Stall struct {
	// Total is the time for which all its tasks that had work to do waited for memory:
	// the total of the line "full" in memory.pressure.
	Total time.Duration
	// LimitHits grows whenever memory is reclaimed because of its own limit. For a pod
	// that is the limit of the pod or of one of its containers. For a node it is any
	// limit that all pods share, the machine's memory included, and never that of one pod.
	// While a node thrashes, it has to grow at least once in ten seconds. It should leave
	// out the reclaim of pages that nobody misses, or a backup looks like a shortage.
	LimitHits int64
}

// Reading is the state of one signal, in bytes, inodes, PIDs or microseconds.
type Reading struct {
	Available int64 `json:"available"`
	Capacity  int64 `json:"capacity"`
}

// Layout says which of nodefs, imagefs and containerfs are one filesystem. The
// zero value counts as LayoutSingle.
type Layout string

// The layouts. A pod's logs and local volumes are always on nodefs.
const (
	LayoutSingle   Layout = "single"   // all three are one
	LayoutSeparate Layout = "separate" // images and writable layers are on imagefs, which is also containerfs
	LayoutSplit    Layout = "split"    // images alone are on imagefs; containerfs is nodefs
)

// Usage is what one pod uses.
type Usage struct {
	Memory    int64     // the working set, in bytes
	Processes int64     // processes and threads
	Layers    DiskUsage // its containers' writable layers
	Local     DiskUsage // its logs and local volumes
	Stall     Stall     // belongs to Memory; zero if the kernel does not report one
}

// DiskUsage is room taken on a filesystem.
type DiskUsage struct {
	Bytes  int64
	Inodes int64
}

// Evictor is the agent's side of eviction: its pods, what they use, and how to
// stop one. It is called only when the node is short, and may be called concurrently.
type Evictor interface {
	// Pods lists the pods that hold resources, critical and terminating ones too.
	Pods(ctx context.Context) ([]Pod, error)
	// Usage measures, by pod ID, the fields of Usage that belong to resource:
	// Memory, EphemeralStorage or PIDs. It leaves out a pod that it cannot measure.
	// What it returns along with an error is used, unless ctx has ended.
	Usage(ctx context.Context, resource Resource, pods []Pod) (map[string]Usage, error)
	// Evict stops a pod for good, and returns nil once it is gone and its resources
	// are free, or if it was gone already. It is called again for the same pod
	// after an error, and while the first call runs to shorten the grace period:
	// the earlier deadline holds. If a kill fails, return the error: the next eviction
	// then waits for Config.FailedEvictTimeout, and not for the longer EvictTimeout.
	Evict(ctx context.Context, e Eviction) error
}

// Restarter is an Evictor that can restart a critical pod in place.
type Restarter interface {
	// Restart is like Evict, but the pod stays admitted and starts again. It returns
	// once the old containers are gone.
	Restart(ctx context.Context, e Eviction) error
}

// Eviction is the order to stop one pod.
type Eviction struct {
	Pod    Pod    `json:"pod"`
	Signal Signal `json:"signal,omitempty"` // the signal that ran short, if one did
	// GracePeriod is the time from now until the pod is killed. Zero means at once.
	GracePeriod time.Duration `json:"gracePeriod"`
	Reason      string        `json:"reason"`  // one word for the pod's status, such as "Evicted"
	Message     string        `json:"message"` // a sentence for the pod's status
	// Breach is the evidence, if a threshold called for the eviction.
	Breach Breach `json:"breach,omitzero"`
}
