// Package workqueue is a queue of keys that deduplicates, delays, limits the
// rate of retries, and has priorities that cannot starve a key.
//
// [Queue] has the methods of client-go's TypedRateLimitingInterface and accepts
// its rate limiters. It behaves as client-go's queue does, with three exceptions:
//
//   - Done of a key that is not in work does nothing.
//   - AddRateLimited of a key that is already waiting does not consult the limiter.
//   - A failure count expires once its key has long been idle.
//
// # Keys
//
// A key is queued from an add until it is handed out, and in work from then until
// Done. Adds of a queued key collapse into one. A key is never with two workers:
// one that is added while in work joins the back of the queue at Done.
//
// Apart from that, a key can have one delayed add. The earliest wins, and neither
// Add nor a hand-out cancels it. [Queue.Reschedule] moves it, and [Queue.Remove]
// drops it. Delays that end together are queued in the order in which they were set.
//
// Adding never blocks, so there is no back-pressure: memory grows with the number
// of distinct keys, and is left to the garbage collector within a second of their
// going. The queue has no goroutine of its own, and need not be shut down once it
// is empty.
//
// # Priorities
//
// Keys leave by priority, highest first, and within one in order of arrival. A
// duplicate can only raise a priority, which puts the key at the back of the new
// one, but keeps its age.
//
// Age is counted in hand-outs, not in time. Once the oldest key has been passed
// over [Config.MaxOvertakes] times, it goes next. So a key that joins n others
// leaves within (n+1) × (MaxOvertakes+1) hand-outs, whatever comes after it, and a
// backlog of old keys takes only one in MaxOvertakes+1 from urgent ones.
//
// # Stopping
//
// [Queue.ShutDown] refuses further adds and drops delayed ones, but queued keys
// are still handed out. [Queue.Drain] waits for the queued keys and those in work.
// For a graceful stop, call one and then the other. Nothing is retried after a
// shutdown, so a key that fails then, or was waiting for its retry, is left undone:
// [Queue.Remaining] returns those keys, and its example is a stop that loses none.
package workqueue
