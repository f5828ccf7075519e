// Package reconcile keeps the attachments of an [attach.Attacher] in line with
// what its users, such as pods, want.
//
// An attachment is wanted while any user wants it. The [Reconciler] acts on a
// change at once, at a cost that does not grow with the number of attachments.
// It retries a failed call for as long as the call is needed, with the backoff
// and limits of the attacher's executor.
//
// A call that is no longer needed is dropped if it has not reached the driver, so
// an attach that nobody wants never starts, and a detach never waits for an
// attach's backoff. A call that has reached the driver is left to finish: cancelling
// it would not stop the storage system, only hide when it is done.
//
// For a whole program, see the recipe for [volumes].
//
// # Exclusive volumes
//
// Wants that conflict are served in their order of arrival, and a volume moves as
// soon as its holder is detached. A want keeps its turn while its attach fails. A
// node that is wanted again before the reconciler has decided to detach it keeps
// the volume. No timer ever moves one.
//
// A volume is not detached from a node that uses it; see [Reconciler.SetInUse].
// Only [Reconciler.SetOutOfService] overrides that, and the driver is still
// called. If the driver can never succeed, and the node is certainly gone,
// [attach.Attacher.ForceDetach] ends the retries. Do not otherwise attach or
// detach through the attacher yourself.
//
// # Restarts
//
// Call [attach.Attacher.Restore] first, as that package describes. Then say what
// is wanted and in use, and call [Reconciler.MarkSynced]. Until then, nothing
// that was restored or found is detached. If restored holders conflict and are all
// wanted, those that are known to be attached or in use keep the volume, or else the
// first to be wanted. The others are detached, and wait in their order of arrival.
//
// # Verification
//
// If the driver is an [attach.Lister], Run verifies the attacher as it starts and
// then periodically. What is wanted and missing is attached again. What is listed
// and not wanted is detached, so if the driver also lists volumes that are not
// yours, such as the nodes' boot disks, set Config.KeepForeign. Set the attacher's
// Config.ForgetForeignAfter with it, or such a holder stays even after its volume
// has left the listings.
//
// # Secrets
//
// The newest Data that was given for an attachment is kept until the attachment is
// neither wanted nor held, because the detach needs it too. It is never logged or
// shown. What was restored or found, and never wanted, is detached with zero Data;
// to supply some, want and release it before Run.
//
// [volumes]: https://github.com/podrig/podrig/blob/main/docs/recipes.md#volumes
package reconcile
