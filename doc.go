// Package podrig is a library of the runtime primitives inside a node agent.
// It has no code of its own; import the packages that you need.
//
// To run pods, start with [github.com/podrig/podrig/pleg/podrun]. It joins all the
// packages below but drain and startupmonitor. Each of them also works alone.
//
//   - [github.com/podrig/podrig/podcache]: a cache that knows how fresh each value is.
//   - [github.com/podrig/podrig/pleg]: pod lifecycle events from a container runtime.
//   - [github.com/podrig/podrig/workqueue]: a deduplicating, delaying queue, and per-key lifecycles.
//   - [github.com/podrig/podrig/opexec]: operations locked by volume, node and pod.
//   - [github.com/podrig/podrig/drain]: draining that knows a restart from a shutdown.
//   - [github.com/podrig/podrig/eviction]: admission and eviction that spare static pods.
//   - [github.com/podrig/podrig/startupmonitor]: promote a new revision, or fall back.
//
// # Conventions
//
// A constructor takes what it requires and then a Config, whose zero value
// works. A zero duration or limit means the documented default. A bool such as
// NoCloseTimeout switches a feature off, even if CloseTimeout is set. A bad value is
// an error that names the field. A nil Clock is the real one, and a nil Logger
// is silent.
//
// Constructors start no goroutine. A service's Run blocks until its context
// ends, and returns nil. It waits for its goroutines, so your code has to honour
// the context that it is given. Only a startup check and a read of a hung filesystem
// can be left behind. The error of any other blocking call
// that gave up, startupmonitor's Run too, wraps the context's and says what was
// still awaited.
//
// Your code runs with no lock held, except for linkstore's Activate. If it panics,
// the key or the lock that was taken for that call is released.
// Hooks are for metrics: they may run concurrently and should be quick. Snapshot
// reports, as plain data, what a value is waiting on now.
//
// A constant starts with a word for its type, as StateRunning does, unless it is
// an event type or Kubernetes has a name for it.
//
// To mock a type, use the small interface that is named for its role, such as
// Reader or Admitter. Fakes and checkers are in the subpackages named xxxtest. Where
// a fake has Fail, nil undoes it, and its Hang returns a release. A seeded fake
// takes Faults, and SetFaults changes them.
// Everything works under [testing/synctest], and with a
// [github.com/benbjohnson/clock.Mock].
package podrig
