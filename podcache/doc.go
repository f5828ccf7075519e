// Package podcache is a cache that knows how fresh each value is, and a
// refresher that feeds it. A worker that has changed something calls
// [Cache.GetNewerThan] to see the result, and waits for one read of that key,
// however long the refresh period is.
//
// # Freshness
//
// A value is as fresh as the moment at which the read that produced it began,
// by the cache's clock. A read satisfies a time t if it began after t, or at t
// and after the caller started to wait. A timer alone makes nothing fresh.
// When the clock steps back, the reads from before the step satisfy no time taken
// after it. The real clock always shows such a step. Another must be read, by a
// call of the cache, before it has caught up again.
//
// Take a [Stamp] before each read and hand it in with the result. Of two writes
// to one key, the one whose read began later wins, whichever arrives first.
// [Cache.UpdateTime] says that one read confirmed every key, present or absent,
// except those that are invalid and those that were stored after it began.
// An invalid key keeps its value and the freshness that it already had.
//
// # Refreshing
//
// A [Refresher] does all that for a [Source]. At its start and each period it
// asks which keys have changed, invalidates them, confirms the rest, and loads
// the invalid keys in the background. A Changed that fails or hangs confirms
// nothing.
//
// A blocked GetNewerThan has its key loaded at once, or when t comes, without
// regard to Parallelism, backoff or a Changed in progress. One load per key is
// in flight and waiters share it, so a waiter sits out at most one load that
// began too early for it. A failed load gives its error to the waiters that it
// would have satisfied, keeps the last good value, and is retried with backoff.
// The retries of a key that has no value end once Changed does not name it.
//
// Loads happen only during [Refresher.Run] or [Refresher.Step]. At other times
// requests are kept, and waiters wait.
//
// # Loads that hang
//
// Hung loads hold up no waiter on another key, and the background load of
// another key by about SlowAfter, however many they are.
//
// A background load keeps its slot until it ends or its lease is over, and then
// runs on without one. The lease is SlowAfter at first. The more loads outlast
// it, the shorter it gets: SlowAfter/(1+15n), once n times Parallelism have. So
// 1,000 hung keys add a third of SlowAfter to the wait. The lease is SlowAfter
// again as soon as a slot is to spare. Healthy loads that outlast a short lease
// run beyond Parallelism too, so set SlowAfter well above the time that a load
// takes when the source is busy.
//
// A load that has run for SlowAfter is stuck. If it then fails, its retry takes
// no slot, so it keeps none from other keys.
//
// # Memory
//
// A deleted key is remembered, to refuse late writes, until an UpdateTime
// covers it or 4,096 later deletions have pushed it out. After that, a write of
// any key that the cache does not hold is refused if its read began before the
// deletion's. Values are not copied: treat them as read-only.
package podcache
