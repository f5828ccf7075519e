// Package admission is lifecycle workers for pods, with admission, preemption and
// eviction built in.
//
// [New] makes a [lifecycle.Workers], a [capacity.Ledger] and an [eviction.Manager],
// and joins them. Feed the result with Update or Replace. Your handler's Sync is
// called only for a pod that has been admitted, and its Terminating learns from
// [lifecycle.Call.Cause] why the pod ends.
//
// # Admission
//
// A pod is admitted in its first call, which for an ordinary pod waits for the
// first observation of the node. A refusal that may be retried is, after
// Config.RetryPeriod. Any other ends the pod, with the [*eviction.RejectionError]
// as the cause. Terminating and Terminated run for it all the same, with Synced false.
//
// Pods that come together, in one Replace or before Run, are admitted in order:
// adopted ones, static ones, other critical ones, and then by priority. So none is
// started only to be preempted by another of them. A pod that waits for its
// exclusive name holds up no other, but one that waits for its victims holds up those
// behind it. After Shutdown, no change is admitted, and no pod but an adopted one.
//
// A changed value is admitted again, which checks only the requests that grow. Until
// it fits, the pod runs on, and Sync gets the last value that did.
//
// A reservation ends with the first call of Terminated, even one that fails, so a
// stuck cleanup keeps no other pod out. To keep the key of a pod that has finished
// and free its room, release it in [Workers.Ledger]. It then holds none until its
// value changes.
//
// # Eviction
//
// An eviction or a preemption stops the pod with an [*EvictedError] as the cause,
// and waits until it has ended. Replace does not start it again while its value
// stays the same; Update does. If the Node is a [StorageMeter], a pod that exceeds its
// own StorageLimits is evicted too.
//
// # After a restart
//
// Call [Workers.Adopt] for each pod that the runtime has, before the first Update
// or Replace. Those that are still wanted are admitted whether or not they fit,
// and Replace or Shutdown ends the others. Those have no value, and so hold no
// exclusive name. Give an unwanted pod that had one to TerminateWith instead, or its
// successor starts while it still runs.
package admission
