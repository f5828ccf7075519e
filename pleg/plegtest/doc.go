// Package plegtest helps to test code that reads a [pleg.Runtime], and code
// that implements one.
//
//   - [Runtime] is a runtime in memory, whose pods do what the test says.
//   - [FaultyRuntime] adds seeded latency, errors, hangs and bad hints to any runtime.
//   - [Check] drives any runtime through the life of some pods, and reports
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
