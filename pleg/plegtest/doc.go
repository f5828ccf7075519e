// Package plegtest helps to test code that reads a [pleg.Runtime], and code
// that implements one. For an agent on package podrun, use podruntest instead: its
// runtime starts and stops containers as it is asked to.
//
//   - [Runtime] is a runtime in memory, whose pods do what the test says.
//   - [FaultyRuntime] adds seeded latency, errors, hangs, and lost or late hints to any runtime.
//   - [Check] starts, stops and removes two pods in any runtime, and reports
//     the first way in which it breaks pleg's contract.
//
// A test changes a Runtime's pods directly:
//
//	id := runtime.StartContainer("web", "app")
//	runtime.ExitContainer(id, 1)
//
// [Runtime.StartSandbox], [Runtime.StopSandbox] and [Runtime.RemoveSandbox] do the same
// for sandboxes. [Runtime.Hint] and [Runtime.BreakStreams] script the event stream.
//
// Nothing here imports package testing, so fuzzers and programs can use it too.
// All of it is safe for concurrent use, and works under testing/synctest.
package plegtest
