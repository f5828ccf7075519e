package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
)

// Service is a server of any protocol, as [Drainer.Serve] runs it. It counts its
// own work, through [Drainer.Listener] or [Drainer.Begin].
type Service interface {
	// Serve serves l until Shutdown. What it returns after that is ignored.
	Serve(l net.Listener) error
	// Shutdown stops accepting and finishes the work that is left. When ctx ends,
	// it cuts that work and returns an error. It is called once for each Server.
	Shutdown(ctx context.Context) error
}

// Server is one of the servers of [Drainer.Serve]. Set either HTTP or Service.
type Server struct {
	// HTTP is an HTTP server. With a TLSConfig, it serves TLS. Unless it is an Admin
	// server, Serve wraps its handler in [Drainer.Handler]. A program that calls Handler
	// itself has chosen which requests count, and its handlers are served as they are.
	HTTP *http.Server
	// Listener is already open. If nil, Serve listens on HTTP.Addr.
	Listener net.Listener
	// Admin servers stop after all the others, so that preStop and metrics are
	// answered to the end.
	Admin bool
	// Service serves any other protocol. It needs a Listener.
	Service Service
}

// Serve serves until ctx ends or a server fails. It then calls Shutdown, and
// stops the servers, the admin ones last. It closes every listener, also when
// it fails, but no hijacked connection.
//
// Only the Config's timeouts bound the drain. However it ends, each server then
// has Config.CloseTimeout to finish its responses. Serve returns nil after a
// clean drain, and otherwise what went wrong.
func (d *Drainer) Serve(ctx context.Context, servers ...Server) error {
	servers = slices.Clone(servers)
	defer func() {
		for _, s := range servers {
			if s.Listener != nil {
				s.Listener.Close()
			}
		}
	}()
	// All are prepared before any is served: serving changes an http.Server, and
	// one may be here several times, with different listeners.
	for i := range servers {
		if err := servers[i].prepare(); err != nil {
			return fmt.Errorf("drain: server %d: %w", i, err)
		}
		if s := servers[i]; s.HTTP != nil && !s.Admin {
			d.countByDefault(s.HTTP)
		}
	}

	var stopping atomic.Bool
	group, serving := errgroup.WithContext(ctx)
	for _, s := range servers {
		group.Go(func() error { return s.serve(&stopping) })
	}
	<-serving.Done()

	ctx = context.WithoutCancel(ctx)
	drainErr := d.Shutdown(ctx)
	stopping.Store(true)
	// Gracefully even after a timeout: a handler that has just returned may
	// still have its response in a buffer.
	stopAll := func(admin bool) error {
		var stops errgroup.Group
		for _, s := range servers {
			if s.Admin == admin {
				stops.Go(func() error { return d.stop(ctx, s) })
			}
		}
		return stops.Wait()
	}
	ordinaryErr := stopAll(false)
	adminErr := stopAll(true)
	return errors.Join(group.Wait(), drainErr, ordinaryErr, adminErr)
}

// countByDefault makes a server's requests count, unless the program counts them.
func (d *Drainer) countByDefault(server *http.Server) {
	if _, done := server.Handler.(defaultHandler); done || d.hasHandler.Load() {
		return
	}
	next := server.Handler
	if next == nil {
		next = http.DefaultServeMux
	}
	server.Handler = defaultHandler{&handler{d, next}}
}

// defaultHandler steps aside if the program calls [Drainer.Handler] after Serve has begun.
type defaultHandler struct{ counting *handler }

func (h defaultHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if h.counting.hasHandler.Load() {
		h.counting.next.ServeHTTP(w, r)
		return
	}
	h.counting.ServeHTTP(w, r)
}

// prepare leaves s with a Service and a Listener.
func (s *Server) prepare() (err error) {
	switch {
	case s.HTTP == nil && s.Service == nil:
		return errors.New("Server.HTTP is nil, and so is Server.Service")
	case s.HTTP != nil && s.Service != nil:
		return errors.New("Server.HTTP and Server.Service are both set")
	case s.Service != nil && s.Listener == nil:
		return errors.New("Server.Service needs a Listener")
	case s.Service != nil:
		return nil
	}

	secure := s.HTTP.TLSConfig != nil
	s.Service = httpService{server: s.HTTP, secure: secure}
	switch {
	case s.Listener != nil:
	case secure:
		s.Listener, err = net.Listen("tcp", cmp.Or(s.HTTP.Addr, ":https"))
	default:
		s.Listener, err = net.Listen("tcp", cmp.Or(s.HTTP.Addr, ":http"))
	}
	return err
}

func (s Server) serve(stopping *atomic.Bool) error {
	err := guard.Call(func() error { return s.Service.Serve(s.Listener) })
	// Every library has its own error for "stopped", and only net/http's is known here.
	if stopping.Load() && (s.HTTP == nil || errors.Is(err, http.ErrServerClosed)) {
		return nil
	}
	if err == nil {
		err = errors.New("the service ended before Shutdown")
	}
	return fmt.Errorf("drain: serving on %v: %w", s.Listener.Addr(), err)
}

func (d *Drainer) stop(ctx context.Context, s Server) error {
	ctx, cancel := alarm.WithLimit(ctx, d.cfg.Clock, d.cfg.CloseTimeout)
	defer cancel()
	defer d.calls.Begin("Service.Shutdown", d.cfg.CloseTimeout)()
	if s.HTTP == nil {
		defer s.Listener.Close() // ends the service's Serve, even if its Shutdown panics
	}
	if err := guard.Call(func() error { return s.Service.Shutdown(ctx) }); err != nil {
		return fmt.Errorf("drain: waiting for the last responses on %v: %w", s.Listener.Addr(), err)
	}
	return nil
}

// httpService is an http.Server as a Service.
type httpService struct {
	server *http.Server
	secure bool
}

func (s httpService) Serve(l net.Listener) error {
	if s.secure {
		return s.server.ServeTLS(l, "", "")
	}
	return s.server.Serve(l)
}

func (s httpService) Shutdown(ctx context.Context) error {
	err := s.server.Shutdown(ctx)
	if err != nil {
		s.server.Close()
	}
	return err
}
