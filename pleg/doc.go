// Package pleg follows a container runtime. It keeps the status of each pod, and
// sends an event when a container starts, dies or is removed. It does the job of the
// kubelet's pod lifecycle event generator and of its cache. To run pods as well,
// use pleg/podrun, which is built on it.
//
//	pods, err := pleg.New(runtime, pleg.Config{})
//	events := pods.Subscribe()
//	go pods.Run(ctx)
//	go events.Follow(ctx, func(e pleg.Event) { workers.Wake(e.Pod) }, workers.WakeAll)
//
//	// In a worker that has just started a container:
//	status, err := pods.GetNewerThan(ctx, id, time.Now())
//
// A [Generator] lists the [Runtime] each second, and inspects the pods that have
// changed. If the runtime is also a [Watcher], a change is seen without waiting for
// the next list. If you learn of a change yourself, call [Generator.Refresh] or
// [Generator.RefreshAll]. [Generator.SetRelistPeriod] changes the period while it runs.
//
// At the start, [Generator.WaitForSync] and [Generator.All] give the pods that are
// already running. One whose inspection fails or hangs follows later, as an event.
// [Generator.Healthy] suits a health check: it returns [ErrUnhealthy]
// once the runtime has not been listed for three minutes.
//
// # Guarantees
//
//   - [Generator.GetNewerThan] inspects its pod at once. It waits neither for a list
//     nor for another pod.
//   - A failed list removes nothing, and a failed inspect keeps the last good status.
//   - An inspect that hangs is logged, and shows as stuck in [Generator.Snapshot]. It
//     does not make the generator unhealthy. If many begin to hang at once, the events
//     of other pods are late by a second for every 16 of them: see [Config.Parallelism].
//   - A container that cannot be read does not hide the others: see [PartialError].
//   - When you get an event, Get already shows what it tells.
//   - The events of one pod come in order. There is no order between pods.
//
// # Events
//
// Events are the differences between two statuses of a pod. A state that came and
// went between two inspects is not seen.
//
//	before             after     events
//	not running        running   started
//	not exited         exited    died, with the exit code or ExitUnknown
//	exited             absent    removed
//	any other state    absent    died, with ExitUnknown, then removed
//
// Any other difference gives one [PodChanged]. That is left out if the subscriber
// gets another event of the pod with it, or has one unread.
//
// # Slow subscribers
//
// A slow subscriber blocks nothing, and still hears of every pod that has changed.
// Once it is Config.Buffer events behind, it gets one PodChanged for each pod instead.
// Once it is that many pods behind, it gets one [Resync]. So treat an event as a
// reason to read the pod's status, and not as a log.
package pleg
