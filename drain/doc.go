// Package drain takes a server out of service without failing a request, and
// tells a restart of the application behind it from the end of the pod.
//
// # Draining
//
// A drain turns readiness off and goes on serving. It is complete when nothing
// is in flight and the quiet period has passed since the later of its start and
// the last arrival. [Drainer.Handler] counts HTTP requests, [Drainer.Listener]
// TCP connections, contrib/grpcdrain gRPC calls, and [Drainer.Begin] any other
// work. [Drainer.Serve] runs the whole sequence for a set of servers, each an
// [net/http.Server] or any other [Service].
//
// Callers share one drain, which goes on when they give up. Work that arrives
// at the instant of expiry either extends the drain or comes just after it; it
// is served and counted both ways. Work that comes after a completed drain
// holds the next call of Drain or Shutdown, quiet period included.
//
// # Clients that hold a connection
//
// A balancer that works by connection stops only new ones. A client that keeps
// its connection would restart the quiet period for ever, so it is told to go:
//
//	Protocol  A busy connection                      An idle connection
//	HTTP/2    GOAWAY with its next response          GOAWAY at once, with Config.CloseConnections under Serve
//	HTTP/1    closed after its next response,        closed when the server stops, since a
//	          with Config.CloseConnections           request that crosses a close is lost
//	gRPC      GOAWAY at once, by contrib/grpcdrain   the same
//	TCP       up to the handler: [Drainer.Draining]  closed after ListenerConfig.IdleTimeout
//
// New connections are served to the end. If the balancer has not noticed yet and
// sends the client back, it is told again.
//
// # Restart or shutdown
//
// The kubelet calls a container's preStop hook when the pod ends, and also when
// a failed liveness probe restarts that container alone. Only SIGTERM to this
// process tells the two apart, so there are three ways into a drain:
//
//   - [Drainer.Shutdown] is final. Nothing makes the drainer ready again.
//   - [Drainer.Drain] lasts until [Drainer.Reset].
//   - [Drainer.PreStopHandler] lasts until the application is back, unless
//     Shutdown or Drain is called too.
//
// That the application is back is a judgement. Once the last preStop call has
// ended, answered or dropped, the drainer polls Config.HealthCheck. It serves
// again when a check has failed and a later one passes, or when a check begun
// after Config.ResumeAfter passes; with no check, at ResumeAfter. A new preStop
// call discards what was seen so far.
//
// # Long-lived work
//
// An application often closes its WebSockets only on SIGTERM, which comes after
// the hook. So long-lived work holds Shutdown, within a budget of its own, but
// by default neither Drain nor preStop. It is:
//
//   - a connection hijacked from an Upgrade or CONNECT request, until it is
//     closed, even if its handler has returned;
//   - a CONNECT stream over HTTP/2;
//   - what Config.IsLongLived, ListenerConfig.LongLived or
//     [Drainer.BeginLongLived] marks.
//
// # In a pod
//
// The preStop handler belongs on an admin port that the pod's clients cannot
// reach, since anyone who calls it takes the pod out of service. Do not put it
// behind [Drainer.Handler], where it would wait for itself.
//
// The pod's terminationGracePeriodSeconds has to exceed the quiet period, with
// room for the longest request and for load balancers to notice. Kubernetes'
// default of 30 seconds is too short for the default quiet period.
package drain
