// Package process runs a pod's containers as commands on the host. Use it where there is
// no container runtime, or to try an agent out. It needs no root, has no images and
// isolates nothing.
//
//	runtime, err := process.Open(ctx, "state", process.Config{})
//	...
//	defer runtime.Close()
//	pods, err := podrun.New(runtime, store, podrun.Config[process.Container]{})
//
// Package [github.com/podrig/podrig/pleg/podrun] then restarts, probes and evicts the pods.
// To decide all that yourself, call [Runtime.Start] and [Runtime.Stop].
//
// # Containers
//
// Each container has a supervisor, a small process that ps shows as podrig-shim. It is
// your own program run again, and takes over before main and before any package that
// imports fmt or strings is initialized. There is nothing to call.
//
//   - Nothing outlives its container. When the command exits, all that it started is
//     killed, daemons too. During a stop, each of them has the whole grace period.
//   - A container has the agent's user, resource limits and PATH. It gets none of the
//     agent's other variables, open files, ignored signals or umask.
//   - Its output goes to ATTEMPT.log, whose older parts are ATTEMPT.log.1, ATTEMPT.log.2 and
//     so on. If the file is deleted or moved, the next line starts a new one.
//   - An exited instance stays, with its log, until it is removed. Death by a signal shows
//     as 128 plus the signal's number.
//
// A pod has no sandbox. It exists from its first [Runtime.Start] until its last instance
// is removed.
//
// # When the agent ends
//
// By default the containers end with the agent, even if it gets SIGKILL, and the next
// [Open] starts with no pods. With [Config.Adopt] they keep running and logging, and the
// next Open shows every instance, with the exit code of one that has ended meanwhile.
//
// If a supervisor is killed, on Linux so is its command. The agent kills the rest of the
// container, at once or in its next Open. The status then says so in its Message, and has
// ExitCodeUnknown unless the command had exited first.
//
// # Systems
//
// On Linux, where a cgroup of version 2 is delegated to the agent, each pod has a cgroup
// below it; see [Config.Cgroup]. On other Unix systems a container is only its command's
// process group.
package process
