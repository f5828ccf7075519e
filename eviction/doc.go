// Package eviction admits and evicts pods when a node runs short of memory, disk or
// PIDs. It follows the kubelet's rules, and samples often enough to act before the
// kernel does.
//
// A [Manager] reads the node through an [Observer], acts through an [Evictor], and is
// an [Admitter]. A [Policy] makes the same decisions with no clock and no goroutine.
// [Settings] hold the thresholds, and take the kubelet's flags and configuration. The
// subpackage hoststats observes a Linux host, capacity admits by requests, storagelimit
// enforces pods' own limits on disk, admission joins them to pod workers, and evictiontest
// is a node for tests.
//
// # Critical pods
//
// Static pods, mirror pods and pods of system priority are critical: see
// [Criticality]. They are admitted under any pressure, even before the first
// observation, and are never evicted. When only they are left, the decision says so.
//
// # Thresholds
//
// A threshold is met strictly below its value, and its condition comes on at once. A
// hard one then calls for an eviction; a soft one does when it has been met in every
// reading for its grace period. From then on it stays met until its value plus its
// minimum reclaim is available. A signal that cannot be read causes no eviction and
// restarts no grace period; its condition lasts out the transition period.
//
// # Memory stall
//
// A node that thrashes has memory "available" and gets no work done. The threshold
// memory.stall>30%, which is off by default, is met when all its tasks waited for memory
// for more than that share of the last 10 seconds. It sets MemoryPressure and ranks pods as
// memory.available does, so the pod that is furthest over its request goes, whoever waited.
//
// The stall counts only while the node itself is short of memory, and without that of the
// pods that hit their own limit: see [Stall]. After any eviction it counts from zero again.
// Reclaimers run as ever, but cannot undo those 10 seconds, so the pod still goes.
//
// With this threshold, memory is sampled at least once a second, and so are the pods while
// the node is short and stalls for more than 1% of the time. If the Observer reports no
// stall, each sample of memory has an error that says so and wraps [errors.ErrUnsupported];
// the other signals work.
//
// # Sampling
//
// Each resource that has a threshold is sampled on its own, again within its headroom
// ÷ Config.WorstGrowth. A sample that fails is tried again after Config.MinSamplePeriod,
// which doubles with each failure up to that pace. But for a stall, pods are listed and
// measured only when a threshold calls for an eviction, and only for that resource. A
// decision that stopped no pod is made again once each Config.SamplePeriod, or as soon as
// one could be stopped.
// An Observer that is a [Watcher] can ask for a sample at any time.
//
// Memory goes first, then PIDs, then disk: before acting, each lets those ahead of it
// finish what they are doing. Nothing waits for disk, so a disk source or reclaimer
// that fails or hangs holds up only disk eviction. A call that outlasts its timeout is
// left behind, and for sampling and reclaiming no second one starts until it returns.
//
// # Evicting
//
// The resource's reclaimers run, a new sample is taken, and if the threshold is still
// met the pods are ranked and the first is evicted. If the sample is by then older than
// Config.MinSamplePeriod, another has to confirm the need, as it does before a grace period
// is shortened. If the pods cannot be measured, priority decides. If they cannot be listed,
// nothing is evicted.
//
// There is one victim at a time. The next needs a sample that began after the last
// was gone, or after Config.EvictTimeout had passed. Meanwhile sampling goes on and
// conditions change; a hard threshold shortens the victim's grace period to the hard
// one; and a call of Evict that failed is repeated at each sample that still calls for
// an eviction. Under a hard threshold, such a failure brings in the much shorter
// Config.FailedEvictTimeout. A victim that outstays its timeout, or is still listed
// after two evictions in a row, is ranked last. An Observer that serves from a cache
// has to say how old its signals are: see [Observation.MeasuredAt].
//
// # Not promised
//
// Usage that grows faster than Config.WorstGrowth, or by more than the threshold while a
// victim stops, can still reach the kernel's OOM killer; [Criticality.OOMScoreAdj] steers
// that away from critical pods. A call of Evict that neither returns nor fails holds up
// other evictions until Config.EvictTimeout, so return an error when a kill fails. A Manager
// does not enforce a pod's own limits.
//
// A pod that keeps a CPU busy lowers the node's stall, since not all tasks then wait.
//
// Under Run, samples and hooks for different resources come in no fixed order, so a disk
// sample may or may not see what an eviction in the same instant frees. Likewise the
// scheduler decides whether a burst of wakes causes one round or two. A pod's OnEviction
// follows its OnDecision.
package eviction
