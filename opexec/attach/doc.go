// Package attach attaches volumes to nodes: in parallel where a volume can be
// shared, and never to two nodes where it cannot.
//
// An [Attacher] locks (volume, node) around each call of its [Driver], so calls
// for one attachment never overlap and run in their order of arrival.
// Exclusivity comes from its table of holders. It enters the intent to attach in
// the same step that looks for others, so of two racing requests one reaches
// the driver and the other gets a [*ConflictError]. A refused request does not
// wait for the holder to leave; try it again later, or leave that to
// [github.com/podrig/podrig/opexec/reconcile].
//
// Holders of one volume are accepted together only if every one has a shared
// [Mode]. One attachment cannot change its mode either, except between the
// shared ones.
//
// A call that is backing off, or whose shared call was given up, can be
// overtaken: a failing attach never delays a detach. It then never undoes the
// call that overtook it, and ends with [ErrSuperseded] when its turn comes.
//
// # Uncertainty
//
// A call that fails, times out, is cancelled or panics may still have taken
// effect, so it leaves the attachment [StateUncertain]. That counts as held until an
// attach or a detach succeeds. An error marked with [Final] puts back the state
// from before that one call, and so never clears an earlier uncertainty. No timer
// ends a hold; only [Attacher.ForceDetach] overrides the driver.
//
// # Restarts
//
// The table is in memory, and protects only the calls of one Attacher. Store
// your intent durably before you call Attach, for example as a finalizer, and
// remove it only after Detach has succeeded. After a restart, pass all that is
// stored to [Attacher.Restore] before the first Attach, as uncertain unless you
// also stored its success. Intent that is stored after the call is lost in a
// crash between the two, and the volume can then be attached twice.
//
// # Secrets
//
// A request's Data goes to the driver and nowhere else: it is not kept after
// the call, logged or printed. The driver's errors and metadata are kept and
// shown, so a driver must leave secrets out of them.
package attach
