// Package process is a [github.com/podrig/podrig/pleg.Runtime] whose containers are
// commands on the host. It needs no root, has no images and isolates nothing. It
// runs on Unix systems, and needs /bin/sh.
//
// For a whole program, see the recipe for [an agent].
//
// # Containers
//
// A container is a session of its own, with the agent's user, and with PATH and its
// own variables for an environment; /bin/sh adds PWD. When its command exits, all that
// it started is killed. On Linux that includes a daemon that left the process group: it
// is found by its cgroup or, with no cgroup, by the variable PODRIG_CONTAINER.
//
// A pod has no sandbox. It exists from its first [Runtime.Start] until its last
// instance is removed. An exited instance stays until then, since package restart
// reads a container's history from its instances. Death by a signal shows as 128
// plus the signal's number.
//
// # When the agent ends
//
// By default the containers end with the agent, even if it gets SIGKILL: a shell that
// outlives it kills them. The next [Open] waits for that shell, and starts with no pods.
//
// With [Config.Adopt] they keep running, and the next Open of the folder shows every
// instance as it was. A process is known by its PID, its start time and the boot's ID,
// so one that merely has the same PID is never adopted or signalled. Only a parent
// learns an exit code, so an adopted instance exits with ExitCodeUnknown. Under
// systemd, adoption needs KillMode=process.
//
// # Logs
//
// Standard output and standard error go to ATTEMPT.log, whose older parts are
// ATTEMPT.log.1, ATTEMPT.log.2 and so on. They are removed with their instance.
//
// With Adopt, a container has to write while there is no agent, so it holds the file
// itself. This has three consequences:
//
//   - The size is checked once a second, and only while an agent runs.
//   - The file is cut in place. On ext4 and XFS that loses nothing. Elsewhere it loses
//     what is written in the instant between the copy and the cut.
//   - A script's ">/dev/stderr" empties the file, where ">&2" does not.
//
// # Cgroups
//
// Where a cgroup of version 2 is delegated to the agent, each pod has a cgroup below
// it, from which no process escapes. That takes Linux 5.14. The agent itself is never
// moved, and the kernel counts memory only below a cgroup that holds no process. So
// give a systemd unit both Delegate=yes and DelegateSubgroup=agent.
//
// [an agent]: https://github.com/podrig/podrig/blob/main/docs/recipes.md#an-agent
package process
