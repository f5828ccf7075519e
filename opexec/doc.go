// Package opexec runs operations on volumes in parallel, and keeps apart only
// those that would collide. Use it where one lock for each volume is too coarse,
// as when a shared volume is attached to hundreds of nodes.
//
//	executor, err := opexec.New(opexec.Config{})
//	...
//	err = executor.Do(ctx, opexec.Operation{
//		Key:  opexec.Key{Volume: "data", Node: "n1"},
//		Name: "attach",
//		Func: func(ctx context.Context) error { return cloud.Attach(ctx, "data", "n1") },
//	})
//
// There are three ways to run something:
//
//   - [Executor.Do] waits its turn and runs the operation.
//   - [Executor.Start] runs it in the background or refuses at once. It suits a
//     reconciler, which will come round again.
//   - [Executor.TryLock] locks a key for work done inline, or refuses at once.
//     It suits a CSI driver, which answers Aborted when a volume is busy.
//
// # Guarantees
//
// Operations whose keys conflict never overlap; [Key] has the rule. They run in
// their order of arrival, so a stream of operations on single nodes cannot
// starve one on the whole volume.
//
// An operation keeps its lock until it returns, even after its context has
// ended. One that takes too long is logged as a warning.
//
// An operation that fails has to wait before it runs again. That backoff belongs
// to its key and name alone: a failing attach delays neither a detach nor another
// node. The executor never retries by itself.
//
// The cost of an operation does not grow with the number that run or wait.
//
// A lock says nothing of what earlier operations left behind. To keep an
// exclusive volume on one node, use [github.com/podrig/podrig/opexec/attach].
package opexec
