// Package podcache is a cache that knows how fresh each value is. Use it when a
// worker changes something, such as a container, and must then see the result
// before it acts again. For pods, package pleg has one ready.
//
//	cache, err := podcache.New(podcache.Config[string, Status]{})
//	refresher, err := podcache.NewRefresher(cache, source, podcache.RefreshConfig{})
//	go refresher.Run(ctx)
//
//	start("web")
//	status, err := cache.GetNewerThan(ctx, "web", time.Now()) // waits for one load
//
// Values are not copied, so treat them as read-only.
//
// # Three rules
//
//  1. A value is as fresh as the start of the read that produced it.
//  2. Of two writes to a key, the one whose read started later wins.
//  3. A refresh marks the unchanged keys as fresh, except those that were written
//     during it or are waiting for a load.
//
// A [Refresher] follows them for you. To feed the cache yourself, take a [Stamp]
// from [Cache.Begin] before each read, and hand it in with the result.
//
// # Refreshing
//
// Each period, a Refresher asks its [Source] which keys have changed, and loads
// those in the background. The Source has to compare with the cache, and not with its
// own last answer. [Refresher.Refresh] and [Refresher.RefreshAll] ask for
// that sooner. [Refresher.SetPeriod] changes the period while it runs, as when an
// event stream comes up and polling can slow down:
//
//	err = refresher.SetPeriod(time.Minute)
//
// # Guarantees
//
//   - A blocked GetNewerThan has its key loaded at once. It does not wait for the
//     period, for a backoff, or for the loads of other keys.
//   - Loads of one key never overlap, and its waiters share them.
//   - A failed load keeps the last good value. Its waiters get the error, and it is
//     retried with backoff.
//   - At most Parallelism background loads run at once. One that has run for SlowAfter
//     is "stuck", and no longer counts. So by default, a background load waits a
//     second for every 16 ahead of it that hang. Their retries delay no other load.
//   - The Logger warns of a call of the Source that fails or outlasts its timeout.
//
// Loads happen only during [Refresher.Run] or [Refresher.Step].
package podcache
