// Package restart decides whether and when a container starts again: its restart
// policy, and the kubelet's crash-loop backoff. Use it in a pod worker of your own.
// Package podrun does all this for you.
//
//	next := restart.Backoff{}.Decide(restart.OnFailure, status, "main", now)
//	switch next.Action {
//	case restart.ActionStart: // remove next.Unstarted if it is set, and start next.Attempt
//	case restart.ActionWait: // ask again at next.At
//	}
//
// By default the first restart comes at once. The next waits 10 s from the exit,
// and the wait doubles up to 5 minutes. A run of over 10 minutes resets it. For an
// instance that a probe has stopped, decide with [Policy.AfterFailedProbe].
// Check a policy that came as text with [Policy.Valid].
//
// The package keeps no state. It reads a container's history from its instances in the
// runtime, so the answer is the same after a restart of the agent. [Backoff.Obsolete]
// names the instances that it no longer needs. A container with no instance looks as if
// it had never run; package podplan remembers what a runtime forgets.
package restart
