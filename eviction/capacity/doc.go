// Package capacity admits the pods whose requests fit a node, and makes room for
// critical ones.
//
// A [Ledger] holds what the node has and what each pod has reserved. It is an
// [eviction.Admitter]. Put an [eviction.Manager] in [Config.Before], so that a pod
// which it refuses reserves nothing and preempts nobody. Call [Ledger.Release]
// once a pod has stopped for good, and after a restart [Ledger.Adopt] the running
// pods before admitting any other.
//
// # Fit
//
// A pod fits if, for each resource that it requests, what is reserved plus its
// request is within what is allocatable. Every pod also takes one of [Pods].
// Checking and reserving are one step, so concurrent admissions cannot
// overcommit the node. Only adoption and a smaller allocatable can, and neither
// stops a pod. Usage plays no part.
//
// Pods are told apart by ID alone. Admit a static pod or its mirror, not both.
// Package admission joins a Ledger to lifecycle workers. To do that yourself, admit
// in Sync and release in Terminated. Admitted any earlier, a pod could be preempted
// before it has a worker, or be released by an earlier life of its ID.
//
// # Preemption
//
// Given a [Config.Preempter], a critical pod that does not fit stops the pods
// that [Victims] picks among those that are not critical, or with
// [Config.PreemptByPriority] those of the lowest priorities. If no set of them is
// enough, none is stopped. The victims are stopped together, and Admit returns
// once they are gone.
//
// Meanwhile the room is held for the critical pod. A pod that fits beside both it
// and the victims is admitted at once. Another critical pod waits, in no promised
// order, and then looks again. Any other pod gets a refusal that may be retried.
//
// A victim that could not be stopped keeps its reservation until it is released,
// and is the first choice of the next preemption. After a second failure it is the last.
package capacity
