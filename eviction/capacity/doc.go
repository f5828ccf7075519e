// Package capacity admits the pods whose requests fit a node, and makes room for critical
// ones. Package admission does this for you if your pods run on lifecycle workers.
//
//	ledger, err := capacity.New(eviction.Resources{eviction.Memory: 8 << 30}, capacity.Config{})
//	...
//	err = ledger.Admit(ctx, pod) // before the pod starts
//	ledger.Release(pod.ID)       // once it has stopped
//
// After a restart, [Ledger.Adopt] the running pods before admitting any other. Put an
// [eviction.Manager] in [Config.Before] to refuse pods under pressure too. To wait for
// room, use [Ledger.Changed] and [Ledger.Fits]. [Ledger.Awaits] names what a pod lacks, and
// the pods that have reserved it.
//
// # Fit
//
// A pod fits if, for each resource that it requests, what is reserved plus its request is
// within what is allocatable. Every pod also takes one of [Pods]. Usage plays no part.
//
// No other pod may hold one of its host ports. Two ports conflict if they have the same
// protocol and number, and either the same address or one that stands for every address.
// That refusal may be retried, and preempts nobody.
//
// Checking and reserving are one step, so concurrent admissions cannot overcommit the node.
// Only adoption and a smaller allocatable can, and neither stops a pod.
//
// # Preemption
//
// Given a [Config.Preempter], a critical pod that does not fit stops the pods
// that [Victims] picks among those that are not critical, or with
// [Config.PreemptByPriority] those of the lowest priorities. If no set of them is
// enough, none is stopped. The victims are stopped together, and Admit returns
// once they are gone. A pod with NoPreempt is refused instead.
//
// Meanwhile the room is held for the critical pod. A pod that fits beside both it
// and the victims is admitted at once. Another critical pod waits, in no promised
// order, and then looks again. Any other pod gets a refusal that may be retried.
//
// A victim that could not be stopped keeps its reservation until it is released,
// and is the first choice of the next preemption. After a second failure it is the last.
package capacity
