// Package lifecycle takes each of many keys through sync, terminating and
// terminated, as the kubelet's pod workers do for pods. Use it when the things
// that you manage have to be stopped and cleaned up in order. To run pods, use
// pleg/podrun, which is built on it.
//
//	workers, err := lifecycle.New(handler, lifecycle.Config[string, Spec]{})
//	go workers.Run(ctx)
//	workers.Update("web", spec)              // handler.Sync, now and every minute
//	workers.Wake("web")                      // Sync again: something has happened
//	workers.Terminate("web", 30*time.Second) // handler.Terminating, then Terminated
//
// A key goes through these phases:
//
//	Update ──▶ Waiting ──▶ Syncing ──▶ Terminating ──▶ Terminated ──▶ Absent
//	           for a name  Sync, again  Terminating,    Terminated,
//	                       and again    until nil       until nil
//
// # Guarantees
//
//   - Calls for one key never overlap. Calls for different keys never wait for each other.
//   - Updates and wakes that arrive during a call lead to one more call, with the newest value.
//   - A call that fails or panics is repeated after a backoff.
//   - Terminating a key cancels its Sync. Its deadline can then only move earlier.
//   - A key that is updated while it terminates first ends, and then starts again
//     with the new value.
//   - A key has a goroutine only during a call, and is forgotten once it has ended.
//   - Only Run, Shutdown and the waits block. A [Handler] may call every other method.
//
// # Ending a key
//
// [Workers.Terminate] is for a key that is no longer wanted. [Workers.Stop] is for
// one that is wanted but has to go, as in an eviction. A Sync can also report that
// the key has finished. [Call.Cause] tells the handler which it was.
//
// If your source lists all the keys that should exist, give each list to
// [Workers.Replace], which updates and terminates as needed. [Workers.Shutdown]
// ends every key.
//
// # Exclusive names
//
// Two keys can be kept from running together, as two revisions of a static pod must
// be: [Config.ExclusiveName] gives them one name. The second key is not synced until
// the first has ended. Keys that wait for a name get it in order of arrival.
//
// A terminating key does not wait for its name, since it may be running already.
// It keeps the name until it has ended, so its successor cannot start early.
//
// # Finding a fault
//
// The Logger warns of a call that fails, of a Terminating that outlasts its deadline,
// and of any other call that takes over two minutes. [Workers.Snapshot] says what
// each key is waiting for. In a profile, a call's goroutine has the label "key".
package lifecycle
