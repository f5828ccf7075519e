// Package ctrlqueue puts podrig's workqueue under a controller-runtime controller.
// Use it to have priorities that starve no object.
//
//	newQueue, err := ctrlqueue.Factory(workqueue.Config[reconcile.Request]{})
//	options := controller.Options{NewQueue: newQueue}
//
// A controller accepts any of client-go's queues from its NewQueue option, but
// silently drops the priorities unless the queue is a [priorityqueue.PriorityQueue].
// [Queue] is one. As in controller-runtime's own, duplicates merge to the highest
// priority and the earliest time, and no key is handed out after a shutdown.
//
// It differs from controller-runtime's in that:
//
//   - Low priorities age, so the objects of an initial list are reconciled even
//     while events keep coming. Config.NoAging turns that off.
//   - A key that is added while in work takes its place in line at Done, and Len
//     counts it from then.
//   - A rate-limited add of a key that is already waiting does not consult the
//     limiter, and the failure counts of idle keys expire.
//   - ShutDownWithDrain works.
//
// A queue from [Factory] or [New] feeds the controller's usual workqueue_* series, with
// the depth by priority. Config.Hooks are called as well, so those of package prom would
// count the queue a second time.
package ctrlqueue
