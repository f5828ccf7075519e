// Package linkstore keeps the revisions of a file or folder behind a symbolic link,
// such as a binary, a configuration or a release, and is a [startupmonitor.Store].
//
// [Store.Install] copies the content into the store, points the link at it, and calls
// [Config.Activate] to restart or reload whatever uses it. A monitor then promotes the
// revision, or has the link switched back. The store has no codec, and never changes
// the content. Nothing else should: the copy behind the link is the only one.
//
// A revision's version is in [startupmonitor.Live], where
// [startupmonitor.NewHTTPVersionChecker] finds it.
//
// For a whole program, see the recipe for [a binary upgrade].
//
// # What is live already
//
// An install first adopts what it finds at the link's path, so that there is
// something to fall back to. A plain file is copied. The target of a link that the
// store did not make is left where it is, and has to stay there. Either becomes
// revision 0, or the next revision if the store has some. It has not been judged, so
// a fallback prefers the last known good revision. A real folder cannot be replaced
// in one step, and is refused: move it, and put a link in its place.
//
// # Crashes
//
// One rename switches the link and all that [Store.Live] reports. So after a crash or
// with a full disk, the link leads to the whole of the old or the new content. Repeat
// the call that was cut off, or run a monitor, and Activate is called for what is live
// unless it is known to have returned nil. An install also prepares its fallback, so
// that falling back needs no free space.
//
// Each method holds a lock on a file throughout, so processes may share a store. That
// takes flock(2), which Windows lacks. The record of attempts is that of package
// staticpod. docs/startupmonitor-state.md in the repository specifies the files.
//
// [a binary upgrade]: https://github.com/podrig/podrig/blob/main/examples/upgrade/main.go
package linkstore
