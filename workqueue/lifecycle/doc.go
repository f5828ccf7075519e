// Package lifecycle runs sync, terminating and terminated for each of many
// keys, as a node agent does for its pods.
//
//	Update ──▶ Waiting ──▶ Syncing ──▶ Terminating ──▶ Terminated ──▶ Absent
//	           for a name  Sync, again  Terminating,    Terminated,
//	                       and again    until nil       until nil
//
// For a whole program, see the recipe for [an agent].
//
// # Calls
//
// Calls for one key never overlap, and calls for different keys never wait for
// each other. Only Run, Shutdown, Wait and the wait from Stop block, and a
// [Handler] may call all else. Updates and wakes that arrive during a call collapse
// into one more call, with the newest value. A key holds a goroutine only during a
// call. Once it has ended it holds nothing, except a value that Replace still lists.
//
// A call that fails or panics is repeated after a backoff, and a Sync that
// succeeds after the resync period. A wake, a change of phase, or an update of a
// key that is syncing cuts either wait short. So keep a crash-loop backoff in the
// handler, whose own restarts cause wakes: ask package pleg/restart when the
// restart is due, and until then return [Result.After].
//
// # Desired sets
//
// [Workers.Replace] takes all the keys that should exist, as often as a source
// lists them. It updates those that are new or have changed, and terminates
// those that are not listed. A key that was evicted or has finished stays ended
// while it is listed with the same value.
//
// # Termination
//
// [Workers.Terminate] cancels a running Sync. The deadline only ever moves
// earlier, and when it does, a running Terminating is cancelled and called again.
// The deadline is data in [Call], not a property of the context, so that the
// handler can still kill once it has passed. [Call.Cause] says why the key ends.
//
// Many programs take a second SIGTERM as an order to quit at once. Only the
// runtime knows whether a cancelled call got as far as the signal, so its stop has
// to signal once however often it is called, kill at the deadline of the call, and
// only stop waiting when it is cancelled.
//
// Whatever a cancelled call returns is ignored, nil too: it cannot be told from
// a call that gave up. Handlers therefore have to be idempotent.
//
// An update to a key that is terminating creates the key again. The old life
// runs to its end with the old value, and then the new one starts by itself.
// Terminate ends both lives, and [Workers.Stop] only the old one.
//
// [Workers.Shutdown] ends every key, tier by tier. From then on no key starts.
//
// # Exclusive names
//
// Keys may share a name, as two revisions of a static pod do. A key's first Sync
// waits until every key that holds its name has ended, and waiters go in order
// of arrival; a key that is created again arrives when its old life ends.
// Termination never waits for a name, since what it ends may be running already,
// but holds it against those that do.
//
// [an agent]: https://github.com/podrig/podrig/blob/main/docs/recipes.md#an-agent
package lifecycle
