// Package probe runs startup, liveness and readiness probes, by the kubelet's rules.
//
// A pod's worker hands each status that it reads to [Prober.Sync], and acts on
// [Prober.Result]. The Prober reports a change, which should wake that worker. It
// never kills: the worker stops a container whose result says Failed.
//
// # Rules
//
//   - Results belong to one container instance. Before any check it is not started,
//     not ready, and alive. With no startup probe it is started, and with no
//     readiness probe it is ready once started.
//   - A probe's delay counts from the instance's start. Liveness and readiness also
//     wait for startup to pass, and startup then ends.
//   - A verdict takes as many equal answers in a row as the probe's threshold.
//   - Startup and liveness count no failure in an instance's first period, in which
//     a kubelet has mostly not yet checked. So a container has its full
//     FailureThreshold times Period.
//   - Once startup or liveness has failed, it is not run again for that instance.
//   - After [Prober.Terminate], only readiness goes on.
//   - An instance whose state is unknown is still probed, and keeps its result.
//
// # Checks
//
// A [Check] that returns an error or runs out of time has failed. One that returns
// [ErrNotRun], or panics, says nothing about the container: it is tried up to
// three times, and then the answer is thrown away.
//
// [HTTP] and [TCP] are here. They return ErrNotRun if the agent cannot open a socket.
// contrib/kube/probes has gRPC and converts a v1.Probe, and the runtime supplies exec.
//
// A probe holds a goroutine only while its check runs, so a hung check holds up no
// other. A check that ignores its context is not started a second time; each
// further period counts as a failure, until it returns.
package probe
