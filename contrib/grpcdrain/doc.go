// Package grpcdrain runs a gRPC server under a [drain.Drainer]: it counts calls,
// reports health, sends clients away when a drain starts, and stops gracefully.
// Without its error checks, a whole server is:
//
//	d, _ := drain.New(drain.Config{QuietPeriod: 5 * time.Second})
//	server, _ := grpcdrain.New(d, func(s *grpc.Server) { pb.RegisterGreeterServer(s, greeter) }, grpcdrain.Config{})
//	l, _ := net.Listen("tcp", ":50051")
//	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
//	err := d.Serve(ctx, drain.Server{Service: server, Listener: l})
//
// For a whole program, see the recipe for [a gRPC drain].
//
// # Calls
//
// A drain waits for every unary call. A stream is long-lived work, unless
// Config.IsLongLived says otherwise. Its handler can select on [drain.Drainer.Draining]
// to learn that a drain has begun. A long-lived stream that outlasts the drainer's
// Shutdown ends with Unavailable and a message that says why.
//
// # Health
//
// grpc.health.v1 reports SERVING for "" and for each registered service while the
// drainer is ready, and NOT_SERVING while it is not. If you register a health
// service of your own, it answers instead, and its SERVING becomes NOT_SERVING
// during a drain. The service "liveness" is not changed by a drain. Health calls
// are not counted.
//
// # GOAWAY
//
// A grpc.Server sends GOAWAY only as it stops, and cannot start again. So a drain
// stops it gracefully, and a new one takes the connections that still arrive. If
// those make calls, it is replaced in turn, until the balancer has noticed. When
// the drainer serves again, as after a restart of the application, so does gRPC.
//
// # Limits
//
// gRPC gets wrapped connections, so it does not set TCP_USER_TIMEOUT on them, and
// credentials that need a *net.TCPConn or *net.UnixConn have to unwrap them with
// NetConn. A client that stalls halfway through its handshake delays GOAWAY to
// the others, for up to [grpc.ConnectionTimeout].
//
// [a gRPC drain]: https://github.com/podrig/podrig/blob/main/docs/recipes.md#a-grpc-drain
package grpcdrain
