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
)

// Server is one of the servers of [Drainer.Serve].
type Server struct {
	// HTTP is served as it is, so wrap its handler in [Drainer.Handler] for its
	// requests to count. With a TLSConfig, it serves TLS.
	HTTP *http.Server
	// Listener is already open. If nil, Serve listens on HTTP.Addr.
	Listener net.Listener
	// Admin servers stop after all the others, so that preStop and metrics are
	// answered to the end.
	Admin bool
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
	// Noted first: serving gives a server a TLSConfig, and it may have several listeners.
	secure := make([]bool, len(servers))
	for i := range servers {
		if err := servers[i].listen(); err != nil {
			return fmt.Errorf("drain: server %d: %w", i, err)
		}
		secure[i] = servers[i].HTTP.TLSConfig != nil
	}

	var stopping atomic.Bool
	group, serving := errgroup.WithContext(ctx)
	for i, s := range servers {
		group.Go(func() error {
			if err := s.serve(secure[i]); !stopping.Load() || !errors.Is(err, http.ErrServerClosed) {
				return fmt.Errorf("drain: serving on %v: %w", s.Listener.Addr(), err)
			}
			return nil
		})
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

func (s *Server) listen() (err error) {
	switch {
	case s.HTTP == nil:
		err = errors.New("Server.HTTP is nil")
	case s.Listener != nil:
	case s.HTTP.TLSConfig != nil:
		s.Listener, err = net.Listen("tcp", cmp.Or(s.HTTP.Addr, ":https"))
	default:
		s.Listener, err = net.Listen("tcp", cmp.Or(s.HTTP.Addr, ":http"))
	}
	return err
}

func (s *Server) serve(secure bool) error {
	if secure {
		return s.HTTP.ServeTLS(s.Listener, "", "")
	}
	return s.HTTP.Serve(s.Listener)
}

func (d *Drainer) stop(ctx context.Context, s Server) error {
	ctx, cancel := alarm.WithLimit(ctx, d.cfg.Clock, d.cfg.CloseTimeout)
	defer cancel()
	if err := s.HTTP.Shutdown(ctx); err != nil {
		s.HTTP.Close()
		return fmt.Errorf("drain: waiting for the last responses on %v: %w", s.Listener.Addr(), err)
	}
	return nil
}
