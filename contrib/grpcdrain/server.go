package grpcdrain

// Internals. A handoff.Rotation accepts connections and owns the generations, each
// one grpc.Server. Their interceptors (calls.go, health.go) share this Server. A
// stream that Shutdown can end has its handler in a second goroutine, and a health
// watch has a third. No mutex is taken under another but the drainer's own.

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/benbjohnson/clock"
	"google.golang.org/grpc"

	"github.com/podrig/podrig/drain"
	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/internal/handoff"
)

// firstByteTimeout is gRPC's own default for a handshake.
const firstByteTimeout = 2 * time.Minute

// Config tunes a [Server]. Its zero value works. A method is named in full, as in
// "/helloworld.Greeter/SayHello".
type Config struct {
	// ServerOptions are given to each grpc.Server. Chained interceptors run inside
	// those that count, so their time is counted too.
	ServerOptions []grpc.ServerOption
	// IsLongLived picks the streams that are long-lived work. The others are
	// ordinary work. Default: all are long-lived.
	IsLongLived func(method string) bool
	// IsExcluded picks calls, such as reflection's, that are served but neither
	// restart the quiet period nor hold a drain.
	IsExcluded func(method string) bool
	// LivenessServices are names whose health a drain does not change, for the
	// service field of a liveness probe.
	LivenessServices []string
	// GoAwayPeriod is how often, during a drain, clients that came back and are
	// still calling are sent away again. Default: 250ms.
	GoAwayPeriod time.Duration

	Clock clock.Clock // nil: the real one
}

// Server is a gRPC server as a [drain.Service].
type Server struct {
	drainer  *drain.Drainer
	register func(*grpc.Server)
	cfg      Config
	rotation *handoff.Rotation

	uncounted  *streamGroup // health watches and excluded streams
	longLived  *streamGroup
	cutStreams atomic.Int64 // long-lived streams that Shutdown has ended
}

var _ drain.Service = (*Server)(nil)

// New returns a Server whose calls d counts. register adds your services to a
// grpc.Server. It is called here and again for each later server, so it should
// register the same values each time, and do nothing else.
func New(d *drain.Drainer, register func(*grpc.Server), cfg Config) (*Server, error) {
	if d == nil || register == nil {
		return nil, errors.New("grpcdrain: New needs a drainer and a register function")
	}
	check := conf.For("grpcdrain: Config")
	check.Duration("GoAwayPeriod", &cfg.GoAwayPeriod, 250*time.Millisecond)
	if slices.Contains(cfg.LivenessServices, "") {
		check.Fail("LivenessServices", "has the empty name, which readiness probes ask for")
	}
	if err := check.Err(); err != nil {
		return nil, err
	}
	cfg.Clock = conf.Clock(cfg.Clock)
	cfg.ServerOptions = slices.Clone(cfg.ServerOptions)
	cfg.LivenessServices = slices.Clone(cfg.LivenessServices)

	s := &Server{drainer: d, register: register, cfg: cfg}
	s.uncounted = newStreamGroup("grpcdrain: the server is stopping")
	s.longLived = newStreamGroup("grpcdrain: the stream was cut, because it outlasted the server's drain")
	s.rotation = handoff.NewRotation(cfg.Clock, s.newGeneration)

	// A trial, so that a bad option or registration shows now and not at the first connection.
	trial, err := s.newGeneration(nil)
	if err != nil {
		return nil, err
	}
	return s, trial.Shutdown(context.Background())
}

// Serve serves l, and closes it. It returns nil after Shutdown. One Server can
// serve several listeners.
func (s *Server) Serve(l net.Listener) error {
	// A grpc.Server that is stopping waits for every handshake before it sends
	// GOAWAY, so it gets no connection that has been silent so far.
	return s.rotation.Serve(l, firstByteTimeout, func(conn net.Conn) net.Conn {
		conn, start := handoff.Peek(conn, 1)
		if len(start) == 0 {
			conn.Close()
			return nil
		}
		return conn
	})
}

// Shutdown stops accepting, sends GOAWAY and waits for the calls that are left.
// When ctx ends, it closes their connections. If the drainer's Shutdown has
// returned, long-lived streams have had their time, and are cut at once. The
// error says what was cut.
func (s *Server) Shutdown(ctx context.Context) error {
	s.rotation.StopAccepting()
	s.uncounted.end()
	if now := s.drainer.Snapshot(); now.State == drain.StateShuttingDown && now.Waiters == 0 {
		s.longLived.end()
	}

	var errs []error
	if err := s.rotation.Shutdown(ctx); err != nil {
		errs = append(errs, fmt.Errorf("grpcdrain: cut the calls that were left: %w", err))
	} else if err := errors.Join(s.uncounted.wait(ctx), s.longLived.wait(ctx)); err != nil {
		errs = append(errs, fmt.Errorf("grpcdrain: a stream's handler has not returned: %w", err))
	}
	if n := s.cutStreams.Load(); n > 0 {
		errs = append(errs, fmt.Errorf("grpcdrain: cut %d long-lived streams: %w", n, drain.ErrTimeout))
	}
	return errors.Join(errs...)
}
