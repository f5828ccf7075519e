// Package drain takes a server out of service without failing a request. Use it
// for a server in a pod, or for a sidecar that has to tell a restart of its
// application from the end of the pod.
//
//	d, err := drain.New(drain.Config{})
//	...
//	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
//	defer stop()
//	err = d.Serve(ctx, drain.Server{HTTP: &http.Server{Addr: ":8080", Handler: app}})
//
// [Drainer.Serve] counts HTTP requests. To count only some routes, or to run the server
// yourself, use [Drainer.Handler]. [Drainer.Listener] counts TCP connections,
// contrib/grpcdrain gRPC calls, and [Drainer.Begin] any other work. Such work can
// select on [Drainer.Draining] and [Drainer.Serving] to learn that a drain has begun
// or ended. [Drainer.SetQuietPeriod] changes the quiet period while the server runs.
//
// # Guarantees
//
// A drain fails readiness probes and goes on serving. It is complete when nothing
// is in flight, and nothing has arrived for the quiet period. An HTTP or gRPC
// client that keeps its connection is told to make a new one, so that the load
// balancer can send it elsewhere.
//
// The default times fit in Kubernetes' default grace period of 30 seconds. They
// do not cut a request short, so give the pod longer if your requests need it.
//
// Only Shutdown waits for long-lived work, such as a WebSocket, and only for
// Config.LongLivedTimeout. An application often closes those only on SIGTERM.
//
// A drain spares a liveness probe, which it knows by a path such as /livez. If yours has
// another path, such as /healthz, set Config.IsLiveness.
//
// # Restart or shutdown
//
// The kubelet calls a container's preStop hook when the pod ends, and also when
// it restarts that container alone. Only SIGTERM to this process tells the two
// apart. So there are three ways to start a drain. A call during a drain joins it.
//
//   - [Drainer.Shutdown] is final. Serve calls it when its context ends.
//   - [Drainer.PreStopHandler] lasts until the application is back.
//   - [Drainer.Drain] lasts until [Drainer.Reset].
package drain
