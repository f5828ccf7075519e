// Package admission runs a worker for each pod that the node has room for. It joins
// [lifecycle.Workers], a [capacity.Ledger] and an [eviction.Manager], so use it in place
// of lifecycle when pods have requests, or the node can run short.
//
//	pods, err := admission.New(handler, describe, node, admission.Config[string, Spec]{
//		Allocatable: eviction.Resources{eviction.Memory: 8 << 30},
//	})
//	...
//	go pods.Run(ctx)
//	pods.Replace(maps.All(desired))
//
// describe returns a value's requests and priority, as an [eviction.Pod]. The node reports
// pressure and usage: see [NodeOf]. If it is nil, no pod is evicted for pressure.
//
// Your handler's Sync is called only for a pod that has been admitted. Its Terminating
// learns from [lifecycle.Call.Cause] why the pod stops.
//
// # Admission
//
// A pod is admitted if its requests fit, its host ports are free, and the node is under no
// pressure that keeps it out. Pods that come together are admitted in order: adopted ones,
// static ones, other critical ones, and then by priority. So none is started only to be
// preempted by another of them.
//
// A refusal ends the pod, with the [*eviction.RejectionError] as the cause. Terminating and
// Terminated run for it all the same, with Synced false. If the refusal has Retry set, the
// pod asks again after Config.RetryPeriod instead.
//
// A changed value is admitted again. Until it fits, the pod runs on, and Sync gets the last
// value that did.
//
// A pod's room is free once Terminating has returned nil, so a stuck cleanup keeps no other
// pod out. To free a finished pod's room without ending its worker, call Ledger().Release(id).
//
// # Eviction
//
// An eviction or a preemption ends the pod with an [*EvictedError] as the cause. Replace does
// not start it again while its value stays the same; Update does. If the Node is a
// [StorageMeter], a pod that exceeds its own StorageLimits is evicted too. [Workers.Pressure] has
// the node's conditions.
//
// An eviction for disk waits for one call of Terminated too, which should delete the pod's files.
// If the disk goes on filling meanwhile, the next pod is evicted without waiting for that.
//
// # Without an API server
//
// Ending a pod is right where a controller replaces it on another node. Where nothing does,
// set Config.Wait. A pod that is refused, evicted or preempted then keeps its key and its
// exclusive name, and starts when it can:
//
//	refused or preempted     when it fits
//	evicted under pressure   when that condition has ended, and then a backoff
//	over its storage limit   after a backoff
//
// The backoff is 10 seconds, and doubles with each eviction up to 10 minutes. It starts over
// when the pod has run for 20 minutes, or its value changes.
//
// Of the waiting pods that fit, the first in the order of admission goes, and among equals
// the oldest. A pod that does not fit holds up no other. [Workers.Waiting] says what a pod
// waits for.
//
// A pod that will return gets Terminating and Terminated as ever, with
// [EvictedError.Returns] set. Its next Sync has Synced false.
//
// # After a restart
//
// Call [Workers.Adopt] for each pod that the runtime has, before the first Update or Replace.
// Those that are still wanted are admitted whether or not they fit. The next Replace ends the others.
// No victim is chosen while the wanted ones are being taken over, so all of them are ranked.
package admission
