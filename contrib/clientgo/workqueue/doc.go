// Package workqueue is k8s.io/client-go/util/workqueue on podrig's queue. It has all of
// that package's names, so a controller moves by changing one import line.
//
//	import "github.com/podrig/podrig/contrib/clientgo/workqueue" // was k8s.io/client-go/util/workqueue
//
// The interfaces, configs and rate limiters are client-go's own, so values pass freely
// between the two packages. Only [Typed] is a type of its own. A config's Clock may be
// a fake. A queue with a Name reports to the config's MetricsProvider, or else to the
// one that was given to SetProvider in either package, as component-base and
// controller-runtime do when they are imported.
//
// The queues behave as [github.com/podrig/podrig/workqueue.Queue] does, which differs
// from client-go's in that:
//
//   - Done of a key that is not in work does nothing.
//   - AddRateLimited of a key that is already waiting does not consult the limiter.
//   - The limiter is told to Forget a key that has been idle for an hour.
//   - A delay that has ended shows in the next call, so a test need not poll after a Step.
//   - There is no heartbeat, so a FakeClock has waiters only while something is due.
//
// The order of keys is the queue's own, so a constructor panics if [TypedQueueConfig]
// has a custom Queue. For priorities, use podrig's workqueue directly.
//
// A delaying queue over a Queue of yours, or a rate-limiting one over a DelayingQueue
// of yours, is client-go's own layer, and has none of the differences for that layer.
//
// For a whole program, see the recipe for [a controller's queue].
//
// [a controller's queue]: https://github.com/podrig/podrig/blob/main/docs/recipes.md#a-controllers-queue
package workqueue
