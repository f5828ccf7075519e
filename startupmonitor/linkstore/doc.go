// Package linkstore keeps the revisions of a file or folder behind a symbolic link, so
// that a [startupmonitor.Monitor] can put back an earlier one. Use it to upgrade a binary,
// a configuration or a whole release.
//
//	store, err := linkstore.New(
//		linkstore.Layout{Link: "/usr/local/bin/app", Dir: "/var/lib/app-revisions"},
//		linkstore.Config{Activate: restartApp})
//	revision, err := store.Install(ctx, "./app-1.2", "1.2") // and then run a monitor on store
//
// [Store.Install] copies the content into the store, points the link at the copy, and
// calls [Config.Activate] to restart or reload whatever uses it. A fallback points the
// link back, and calls Activate again. [startupmonitor.NewHTTPVersionChecker] checks that
// a server answers with the installed version. [Store.Clear] lifts a refusal, and
// [Store.Prune] removes old revisions. For a whole program, see [a binary upgrade].
//
// # Guarantees
//
// What is at the link's path before an install is kept as a revision, so there is
// something to fall back to. It comes back with its mode and its file capabilities, and
// only those who can reach the link can reach a copy.
//
// One rename switches the link. So after a crash or with a full disk, the link leads to
// the whole of the old content or the whole of the new. Repeat the call that was cut off,
// or run a monitor, and Activate is called for what is live if that is still due.
//
// Falling back needs no free space, because an install writes its fallback in advance.
//
// The store deletes only what it made, and never changes content. An edit through the
// link changes the live revision, and installing the original again undoes it.
//
// Several processes may share a store, since each method holds a file lock. That takes
// flock(2), which Windows lacks.
//
// docs/startupmonitor-state.md in the repository specifies the files and their limits.
//
// [a binary upgrade]: https://github.com/podrig/podrig/blob/main/examples/upgrade/main.go
package linkstore
