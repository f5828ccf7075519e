// Package restart decides whether and when a container starts again: its restart
// policy, and the kubelet's crash-loop backoff.
//
// By default the first restart comes at once. The next waits 10 s from the exit,
// and the wait doubles up to 5 minutes. A run of over 10 minutes resets it.
//
// # History
//
// The package keeps no state. A container's history is its instances in the
// runtime: the number of the last attempt, and the last run that was long enough
// to reset the backoff. So the answer is the same after a restart of the agent,
// where the kubelet forgets every backoff.
//
// That holds as long as the caller removes only the instances that
// [Backoff.Obsolete] names. Removing a long run early can make a later wait
// longer, up to the maximum, but never shorter. Removing the latest instance
// makes the container look as if it had never run.
package restart
