// Package podrun runs pods: you say which should run, and it reports how they are. It is the
// core of a node agent, for any runtime.
//
//	runtime, err := process.Open(ctx, "state/runtime", process.Config{}) // or contrib/cri, or your own
//	store, err := podrun.OpenFolder("state/pods")
//	pods, err := podrun.New(runtime, store, podrun.Config[process.Container]{Report: send})
//
//	err = pods.Replace(podrun.Pod[process.Container]{
//		ID:         "web",
//		Containers: []podrun.Container[process.Container]{{Name: "server", Spec: server}},
//	})
//	err = pods.Run(ctx)
//
// Call [Runner.Replace] with the whole list, after each start and as often as you like. That also
// ends the pods that were deleted while the agent was down. In between, [Runner.Update] and
// [Runner.Delete] change one pod at a time. contrib/kube converts a v1.Pod and its status. To
// test an agent, see package podruntest.
//
// # What it does
//
// It runs init containers, sidecars, hooks and probes, and restarts containers, by the rules in
// package podplan. It admits the pods that fit, and evicts under pressure. A pod that is evicted
// or does not fit waits, and runs when there is room.
//
// Give [AttachVolumes] to [Config] for disks that have to be attached before a pod starts.
// [Runner.DeleteWithin] shortens a grace period, and [Runner.Shutdown] stops every pod before a
// reboot. [Import] takes over a pod that another agent has a record of.
//
// # What it guarantees
//
//   - A job that has finished never runs again, and its status is delivered, whatever crashes.
//   - After a restart of the agent, running pods are taken over and no status changes.
//   - A pod that is not wanted is ended, even if only the runtime knows it. That is at the first
//     Replace, or in a program that never calls it, five minutes after its first Update.
//   - Every call has a timeout and is tried again. One that hangs holds up no other pod, and no
//     other container's restart.
//   - An idle pod holds no goroutine, and a change to one pod costs the same beside any number.
//
// A pod is stored from when it is admitted, and a deletion from when the pod begins to stop.
//
// # When a pod is stuck
//
// [Runner.Explain] says in a sentence what it is waiting for, and [Runner.Handler] serves that
// with each pod's recent events. Each event is also a line in the log.
package podrun
