// Package pleg generates pod lifecycle events from a container runtime, and
// keeps each pod's status in a cache that knows how fresh it is.
//
// A [Generator] lists the [Runtime] each period, and inspects the pods that
// differ from their stored status. If the runtime is a [Watcher], a hint has its
// pod inspected at once, with no list in between. Hints only lower latency:
// without them, a change is seen by the next list. [Generator.GetNewerThan]
// inspects its pod at once too, so it never waits for a period.
//
// Freshness, parallelism and retries are those of
// [github.com/podrig/podrig/podcache]. A failed list removes nothing, and a
// failed inspect keeps the last good status. An inspect that hangs gives up its
// slot, shows as stuck in [Generator.Snapshot], and leaves Healthy alone. Any
// number of them hold up no wait on another pod, and its events by about
// Config.SlowAfter when they begin to hang. Their retries hold up nothing.
//
// # Events
//
// Events are the differences between two stored statuses of a pod. They are
// published after the write, so Get shows at least what an event tells, and in
// order for each pod. There is no order between pods. A state that came and went
// between two inspects is not seen.
//
//	before             after     events
//	not running        running   started
//	not exited         exited    died, with the exit code or ExitUnknown
//	exited             absent    removed
//	any other state    absent    died, with ExitUnknown, then removed
//
// Any other difference gives one [PodChanged], unless it comes with one of these
// or the subscriber has yet to read an earlier event of the pod.
//
// # Containers that cannot be read
//
// If Inspect returns a [PartialError], its status is stored as after a success, so
// the events of the pod's other containers go on. The pod is then inspected at each
// list until it can be read in full. A container with a StatusError has the state
// that the runtime lists, and its other fields as last read, if it has not changed
// state since. If it is listed as exited and its exit was never read, it is in
// [StateUnknown], and its ContainerDied comes with the exit code or its removal.
//
// # Slow subscribers
//
// A subscriber blocks nothing and misses no pod. When it is Config.Buffer events
// behind, they coalesce into one PodChanged for each pod, until it has caught
// up. When it is that many pods behind, they collapse into one [Resync]. So
// treat an event as a reason to read the pod's status, not as a log.
package pleg
