// Package opexec runs operations under locks that are keyed by volume, node
// and pod, so that work on one volume is serialized only where it has to be.
//
// Two keys conflict when their volumes are equal, their nodes are equal or one
// is empty, and their pods are equal or one is empty. Operations with
// conflicting keys never overlap, whatever their names. The cost of an
// operation does not grow with the number in flight that it does not conflict
// with, nor with the length of the line on its own key. Neither does the cost of
// failing or of giving up.
//
// There are three ways to take a key:
//
//   - [Executor.Start] runs an operation in the background or refuses at once.
//     It suits a reconciler, which will come round again.
//   - [Executor.Do] waits its turn and runs the operation.
//   - [Executor.TryLock] locks a key for work done inline, or refuses at once.
//     It suits a CSI driver, which answers Aborted when a volume is busy.
//
// # Order
//
// Conflicting calls of Do run in their order of arrival. Nothing overtakes a
// waiting Do that it conflicts with, not even Start or TryLock, so a stream of
// per-node operations cannot starve a volume-wide one. A Do whose key is free
// then queues for a slot under the Config's limits, if there are any. The
// number of waiting calls is not limited.
//
// Locks are not reentrant: an operation that calls Do with a conflicting key
// waits for itself until its context ends.
//
// # Failure
//
// An operation that returns an error, times out or panics starts a backoff for
// its key and name alone: a failing attach never delays a detach, and a failure
// on one node never delays another. An error that follows a cancellation by
// the caller leaves the backoff as it was. Success, [Executor.Forget] and
// Config.FailureExpiry clear it. The executor never retries by itself.
//
// Cancellation and timeouts only end the operation's context. It keeps its
// lock until it returns, and what it returns is the result, even if that is nil.
//
// A lock says nothing of what earlier operations left behind. To keep an
// exclusive volume on one node, use [github.com/podrig/podrig/opexec/attach].
package opexec
