package grpcdrain

// A grpc.Server sends GOAWAY to all its connections only as it stops, and cannot
// start again. So a Server accepts connections itself (accept.go), and hands each
// to the current generation, which is one grpc.Server (generation.go). A drain
// retires that, and the next connection starts a new one. The generations'
// interceptors (calls.go, health.go) share the Server.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/benbjohnson/clock"
	"google.golang.org/grpc"

	"github.com/podrig/podrig/drain"
	"github.com/podrig/podrig/internal/conf"
)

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
	// restart the quiet period nor delay a drain.
	IsExcluded func(method string) bool
	// LivenessServices are names whose health a drain does not change, for the
	// service field of a liveness probe. Default: "liveness".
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

	accepting     context.Context // its cause is net.ErrClosed, or why a generation could not be made
	stopAccepting context.CancelCauseFunc
	finishing     context.Context // ends when Shutdown runs out of time
	cut           context.CancelFunc
	generations   sync.WaitGroup // added to under mu, and only while accepting

	mu      sync.Mutex  // guards current
	current *generation // nil until a connection needs one

	uncounted  *streamGroup // health watches and excluded streams
	longLived  *streamGroup
	calls      atomic.Int64 // running, apart from health calls and excluded streams
	cutStreams atomic.Int64 // long-lived streams that Shutdown has ended
	cutConns   atomic.Int64 // connections that Shutdown has closed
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
	if cfg.LivenessServices == nil {
		cfg.LivenessServices = []string{"liveness"}
	}

	s := &Server{drainer: d, register: register, cfg: cfg}
	s.uncounted = newStreamGroup("grpcdrain: the server is stopping")
	s.longLived = newStreamGroup("grpcdrain: the stream was cut, because it outlasted the server's drain")
	s.accepting, s.stopAccepting = context.WithCancelCause(context.Background())
	s.finishing, s.cut = context.WithCancel(context.Background())

	// A trial, so that a bad option or registration shows now and not at the first connection.
	trial := s.newGeneration(nil)
	if err := trial.build(); err != nil {
		return nil, err
	}
	trial.grpc.Stop()
	return s, nil
}

// Shutdown stops accepting, sends GOAWAY and waits for the calls that are left.
// When ctx ends, it closes their connections. If the drainer's Shutdown has
// returned, long-lived streams have had their time, and are cut at once.
//
// The error says what was cut. It also has the panic of any handler whose stream
// was cut before, since no interceptor is left to see that.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	s.stopAccepting(net.ErrClosed)
	s.mu.Unlock()
	s.uncounted.end()
	if now := s.drainer.Snapshot(); now.State == drain.StateShuttingDown && now.Waiters == 0 {
		s.longLived.end()
	}
	// With no time at all, even idle connections are closed, which cuts nothing.
	onlyIdle := ctx.Err() != nil && s.calls.Load() == 0
	defer context.AfterFunc(ctx, s.cut)()
	s.generations.Wait()

	errs := []error{s.uncounted.wait(ctx), s.longLived.wait(ctx)}
	if s.cutConns.Load() > 0 && !onlyIdle {
		errs = append(errs, fmt.Errorf("grpcdrain: cut the calls that were left: %w", cmp.Or(ctx.Err(), context.Canceled)))
	}
	if n := s.cutStreams.Load(); n > 0 {
		errs = append(errs, fmt.Errorf("grpcdrain: cut %d long-lived streams: %w", n, drain.ErrTimeout))
	}
	return errors.Join(errs...)
}
