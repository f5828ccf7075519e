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
// package podplan. It admits the pods that fit, and evicts under pressure. A pod that does not fit
// waits until there is room. So does one that was evicted, which then starts over, whatever its
// restart policy. To have both fail as on a kubelet, set Config.ControlPlaneReplaces.
//
// Give [AttachVolumes] to [Config] for disks that have to be attached before a pod starts.
// [Runner.DeleteWithin] shortens a grace period, and [Runner.Shutdown] stops every pod before a
// reboot. [Import] takes over a pod that another agent has a record of.
//
// # What it guarantees
//
//   - A job's end is saved before it is reported. The job then never runs again, and its status
//     is delivered, whatever crashes. An exit code that the runtime lost before that counts as 137.
//   - On a [Durable] runtime, such as CRI, a restarted agent takes over the running pods, and no
//     status changes. On any other, the pods stop with the agent and start again with the next.
//   - A stored pod runs until Replace omits it or Delete names it. A pod that only the runtime
//     knows is ended at the first Replace, or five minutes after the first Update or Delete.
//   - Every call has a timeout and is tried again. One that hangs holds up no other pod, and no
//     other container's restart.
//   - An idle pod holds no goroutine, and a change to one pod costs the same beside any number.
//
// A restart forgets a pod that was not yet admitted, and a deletion whose pod had not begun
// to stop. The Replace after each start brings both back.
//
// # When a pod is stuck
//
// [Runner.Explain] says in a sentence what it is waiting for, and [Runner.Handler] serves that
// with each pod's recent events. Each event is also logged, and a warning that repeats only once.
package podrun
