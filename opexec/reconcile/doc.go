// Package reconcile attaches the volumes that pods need, and detaches them when
// no pod does. You say what each user, such as a pod, wants. A [Reconciler] makes
// the calls through an [attach.Attacher], and retries them until they succeed.
//
//	volumes, err := reconcile.New(attacher, reconcile.Config{})
//	...
//	volumes.MarkSynced() // once you have called Want for all existing pods
//	go volumes.Run(ctx)
//
//	err = volumes.Want("db-0", attach.Request[struct{}]{Volume: "data", Node: "n1", Mode: attach.ReadWriteOnce})
//	metadata, err := volumes.Wait(ctx, "data", "n1")
//	...
//	volumes.Release("db-0")
//
// [Reconciler.Get] says what an attachment is waiting for. For a whole program,
// see the recipe for [volumes].
//
// # Guarantees
//
// An exclusive volume is on one node at a time. Users that compete for one are
// served in their order of arrival, and each gets all its volumes together. If
// two users each have a volume that the other waits for, the Reconciler detaches
// one of those volumes, unless it is in use.
//
// A volume is not detached from a node that is said to use it; see
// [Reconciler.SetInUse]. Only [Reconciler.SetOutOfService] overrides that. No
// timer ever moves a volume.
//
// A call that is no longer needed is dropped, unless it has reached the driver.
// Cancelling it then would not stop the storage system, only hide when it is done.
//
// The cost of a change grows only with the number of users that compete for its volumes.
//
// # What others attached
//
// If the driver is an [attach.Lister], nothing is attached before its first
// listing, and Run lists again every minute. What is wanted and missing is attached
// again. What your program never wanted or restored, such as a node's boot disk,
// is left alone. But if a user wants such a volume for its node alone, it moves.
//
// # Restarts
//
// Give the attacher what you have stored, with [attach.Attacher.Restore]. Then say
// what is wanted and in use, and call [Reconciler.MarkSynced]. Until then, nothing
// that was restored or listed is detached.
//
// [volumes]: https://github.com/podrig/podrig/blob/main/docs/recipes.md#volumes
package reconcile
