// Package eviction stops pods when a node runs short of memory, disk or PIDs, and keeps new
// ones out meanwhile. It follows the kubelet's rules, and samples often enough to act before
// the kernel does.
//
//	host, err := hoststats.New(hoststats.Config{NodeFS: stateDir})
//	...
//	manager, err := eviction.New(host, evictor, eviction.Config{})
//	...
//	go manager.Run(ctx)
//	err = manager.WaitForSync(ctx) // until the first sample, Admit refuses
//	err = manager.Admit(ctx, pod) // before a pod starts
//
// You write the [Evictor], which lists, measures and stops your pods. If they run on
// lifecycle workers, use the subpackage admission, which has one. Of the other subpackages,
// hoststats observes a Linux host, capacity admits by requests, storagelimit enforces pods'
// own limits on disk, and evictiontest is a node for tests. A [Policy] makes the same
// decisions as a [Manager], with no clock and no goroutine.
//
// # Thresholds
//
// [Settings] hold the thresholds, and take the kubelet's flags and configuration. When one is
// met, the node's condition comes on, and Admit refuses pods. A hard threshold then evicts at
// once. A soft one evicts when it has been met for its grace period, and lets the pod stop
// gracefully. A signal that cannot be read causes no eviction.
//
// A node that thrashes has memory "available" and gets no work done. [MemoryStall] sees that,
// wherever the Observer reports stalls.
//
// # Critical pods
//
// Static pods, mirror pods and pods of system priority are critical: see [Criticality]. They
// are admitted under any pressure, and are never evicted. If only they are left and one uses
// more than it requests, Config.RestartCritical restarts it in place.
//
// # Evicting
//
// First the resource's reclaimers run. If that is not enough, the pods are measured and
// ranked, and the first is evicted: see [Policy.Decide]. For memory and disk, a pod that could
// not be measured goes first. If none could, priority decides. An eviction always rests on a fresh
// sample, so no pod goes for a shortage that has passed.
//
// There is one victim at a time, and the next needs a sample taken after it has gone. Memory
// goes first, then PIDs, then disk, so a disk that hangs holds up only disk eviction. While a
// victim stops, a hard threshold shortens its grace period, and a call of Evict that failed is
// repeated. A victim that does not go is given up on after Config.EvictTimeout, and ranked last.
// A hard threshold does not wait that long if Evict fails, or if the disk goes on filling.
//
// # Sampling
//
// Each resource is sampled on its own, and more often as it nears a threshold: see
// Config.WorstGrowth. An Observer that is a [Watcher] can ask for a sample at any time. Pods
// are measured only when the node is short.
//
// A call of your code that outlasts its timeout is left behind, and is not made again until
// it returns. It delays an eviction by one timeout at most.
//
// # Not promised
//
// Usage that grows faster than Config.WorstGrowth, or by more than the threshold while a victim
// stops, can still reach the kernel's OOM killer. [Criticality.OOMScoreAdj] steers that away
// from critical pods.
package eviction
