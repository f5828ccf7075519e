// Package podplan says what to do next for a pod, and what its status is, by the
// kubelet's rules. It has no goroutine, lock or clock, and calls no runtime.
//
// Most programs want [github.com/podrig/podrig/pleg/podrun], which carries the plans
// out. Use this package to drive a pod from a loop of your own, or to test a pod's
// behaviour step by step:
//
//	var seen podplan.Observed
//	for {
//		seen.Update(inspect(), now)
//		plan := podplan.Next(want, seen, now)
//		seen = plan.Observed
//		report(podplan.Describe(want, seen, now))
//		// Cancel plan.Cancel, and begin plan.Begin. Give each result to seen.Done.
//		// Wait for a result, a change in the runtime, or plan.At.
//	}
//
// Run the probes yourself, and give their verdicts to [Observed.Probed]. To carry on after a
// restart, store the Observed as JSON. If your containers die with the agent, then also call
// [Observed.AssumeStarted].
//
// # Starting
//
// Volumes come first, then the sandbox, then init containers and sidecars in their
// order, and then the apps. An init container has to succeed before the next container
// starts. A sidecar has to be past its postStart hook and its startup probe.
//
// A container restarts by its rules, its own policy or else the pod's, with the backoff
// of package restart. It restarts alone, and waits for no other container. A sandbox
// that dies is replaced, and the init containers run again in the new one.
//
// # Stopping
//
// A pod ends when no app is left to run, when its deadline passes, or with
// [Observed.End]. All preStop hooks begin together. The apps are then signalled, and
// after them the sidecars, the last first. They all share one grace period.
// A pod that was only paused starts again after [Observed.Resume].
//
// # Where it differs from the kubelet
//
//   - The end of a pod cancels a pull or a postStart hook.
//   - A shortened grace period cuts a preStop hook or a stop that is under way.
//   - A container's own policy counts when a sandbox is lost.
//   - A backoff lasts across a restart of the agent, and a finished container never
//     runs again, even if the runtime has forgotten it.
package podplan
