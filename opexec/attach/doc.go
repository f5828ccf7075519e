// Package attach attaches volumes to nodes: in parallel where a volume can be
// shared, and never to two nodes where it cannot. Use it when your program
// decides for itself when to attach and detach. If it only knows what its pods
// need, use [github.com/podrig/podrig/opexec/reconcile] on top.
//
//	attacher, err := attach.New(driver, attach.Config{})
//	...
//	req := attach.Request[struct{}]{Volume: "db", Node: "n1", Mode: attach.ReadWriteOnce}
//	metadata, err := attacher.Attach(ctx, req)
//	...
//	err = attacher.Detach(ctx, req)
//
// # Guarantees
//
// An [Attacher] records the nodes that each volume is, or may be, attached to. There
// can be several only if each has a shared [Mode]. Any other request gets a
// [*ConflictError], and is not passed to the [Driver].
// It does not wait for the other node to be detached.
//
// Calls for one volume and node never overlap, and an earlier one never undoes a
// later one. To be able to take a call back while it waits, get a [Call] from
// [Attacher.PrepareAttach] or [Attacher.PrepareDetach], and use [Call.Drop].
//
// A call that fails or times out may still have taken effect. So the volume counts
// as attached, in [StateUncertain], until an attach or a detach succeeds. A driver
// that knows better marks its error with [Final]. No timer frees a volume; only
// [Attacher.ForceDetach] overrides the driver.
//
// A request's Data goes to the driver and nowhere else, so it may hold secrets.
// The driver's errors and metadata are kept and shown.
//
// # Restarts
//
// The record is in memory. If the driver is a [Lister], a new Attacher lists before its
// first exclusive attach, and so learns what an earlier process left. Such an attachment
// stays until you detach it, or [Attacher.Verify] finds it gone.
// [Attacher.SkipFirstListing] is for a Lister that does not work.
//
// A driver that cannot list leaves that memory to you. Store each request durably
// before you call Attach, for example as a finalizer, and remove it after Detach has
// succeeded. Give what is stored to [Attacher.Restore]. This also covers an attach
// that no listing shows yet.
package attach
