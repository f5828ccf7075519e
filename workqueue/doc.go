// Package workqueue is a queue of keys for a controller's workers. It drops
// duplicates, delays keys, backs off from those that fail, and has priorities.
// Use it where you would use client-go's workqueue, whose methods and rate
// limiters it shares.
//
//	queue, err := workqueue.New(workqueue.Config[string]{})
//	queue.Add("default/web")
//	err = queue.Run(ctx, 4, func(ctx context.Context, key string) error {
//		return reconcile(ctx, key) // after an error, the key comes again later
//	})
//
// To write the workers yourself, call [Queue.Get] or [Queue.Next], and then [Queue.Done].
// [Queue.AddWith] takes a priority and a delay. [Queue.Counts] and [Queue.Snapshot] say
// what is waiting.
//
// # Guarantees
//
//   - A key is "queued" from an add until it is handed out, and "in work" from then
//     until Done. Adding a queued key changes nothing but its priority.
//   - A key is never with two workers. If it is added while in work, it joins the
//     back of the queue at Done.
//   - Adding never blocks. Memory is proportional to the most keys ever queued at once.
//   - Keys leave by priority, highest first, and otherwise in order of arrival.
//   - No key starves. Once the oldest has been passed over [Config.MaxOvertakes]
//     times, it goes next.
//   - The queue has no goroutine of its own. It need not be shut down once it is empty.
//   - The Logger warns of a key that has been in work for two minutes.
//
// # Stopping
//
// [Queue.ShutDown] refuses further adds and drops the delayed ones. Queued keys are
// still handed out, and [Queue.Drain] waits for them. Nothing is retried after a
// shutdown. [Queue.Remaining] returns the keys that were left undone, and its example
// is a stop that loses none.
//
// # Differences from client-go
//
//   - Done of a key that is not in work does nothing.
//   - AddRateLimited of a key that is already waiting does not consult the limiter.
//   - A failure count expires once its key has been idle for an hour.
package workqueue
