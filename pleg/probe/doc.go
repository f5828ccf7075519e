// Package probe runs startup, liveness and readiness probes, by the kubelet's rules.
// pleg/podrun does this for you; use the package if you write your own pod worker.
//
//	prober, err := probe.New(func(id pleg.PodID) { workers.Wake(id) }, probe.Config{})
//	go prober.Run(ctx)
//
//	// In the pod's worker, with each status that it reads:
//	err = prober.Sync(status, func(pleg.ContainerStatus) probe.Container {
//		return probe.Container{Liveness: probe.Probe{Check: probe.HTTP(url, nil)}}
//	})
//	result := prober.Result(status.ID, containerID)
//
//	prober.Terminate(status.ID) // when the pod begins to stop
//	prober.Remove(status.ID)    // when it has gone
//
// The Prober never kills. It reports a change, and the worker stops a container
// whose result says Failed.
//
// # Rules
//
//   - Results belong to an instance: one run of a container. Before any check it is
//     alive, but neither started nor ready. With no startup probe it is started,
//     and with no readiness probe it is ready once started.
//   - A probe's delay counts from the instance's start. Liveness and readiness also
//     wait for startup to pass, and startup then ends.
//   - A verdict takes as many equal answers in a row as the probe's threshold.
//   - Startup and liveness count no failure in an instance's first period, in which
//     a kubelet has mostly not yet checked. So a container has its full
//     FailureThreshold times Period.
//   - Once startup or liveness has failed, it is not run again for that instance.
//   - After [Prober.Terminate], only readiness goes on.
//   - An instance whose state is unknown is still probed, and keeps its result.
//   - To keep results across a restart of the agent, pass them in [Container.Previous].
//
// # Checks
//
// A [Check] that returns an error or runs out of time has failed. One that returns
// [ErrNotRun], or panics, says nothing about the container: it is tried up to
// three times, and then the answer is thrown away.
//
// [HTTP] and [TCP] are here. They return ErrNotRun if the agent cannot open a socket.
// A check of your own should send [UserAgent], so that servers know it for a probe.
// contrib/kube/probes has gRPC and converts a v1.Probe. For a command, set [Probe.Exec].
//
// A probe has a goroutine only while its check runs, and a hung check delays no
// other. A check that ignores its context is not started a second time; each
// further period counts as a failure, until it returns. The Logger warns of it.
package probe
