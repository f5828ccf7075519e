package drain

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"reflect"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/internal/handoff"
)

// http2Preface is enough of what an HTTP/2 client sends first to tell it from HTTP/1.
const http2Preface = "PRI "

func usesBuiltInHTTP2(s *http.Server) bool {
	switch {
	case s.TLSNextProto != nil: // HTTP/2 is switched off, or is someone else's
		return false
	case s.TLSConfig != nil:
		return s.Protocols == nil || s.Protocols.HTTP2()
	default:
		return s.Protocols != nil && s.Protocols.UnencryptedHTTP2()
	}
}

// http2Service serves an http.Server so that each drain starts with GOAWAY.
// HTTP/2 connections go to a copy of the server, which the drain shuts down.
// HTTP/1 connections stay with the server itself, because shutting down closes
// the idle ones, and a request that crosses the close is lost.
type http2Service struct {
	server   *http.Server // the user's
	template *http.Server // its fields, from before serving changed them
	rotation *handoff.Rotation
}

func newHTTP2Service(d *Drainer, server *http.Server) *http2Service {
	s := &http2Service{server: server, template: copyServer(server)}
	s.rotation = handoff.NewRotation(d.cfg.Clock, func(addr net.Addr) (handoff.Generation, error) {
		return &http2Generation{
			httpService: httpService{server: s.newCopy()},
			drainer:     d,
			serving:     d.Serving(),
			conns:       handoff.NewListener(addr),
		}, nil
	})
	return s
}

// newCopy returns a server for HTTP/2 connections.
func (s *http2Service) newCopy() *http.Server {
	server := copyServer(s.template)
	if server.TLSConfig != nil {
		server.TLSConfig.NextProtos = []string{"h2"} // or Serve would not set HTTP/2 up
	}
	return server
}

// checkCopy returns the error that every copy would fail with, such as cipher
// suites that HTTP/2 forbids. A server that is closed still checks those.
func (s *http2Service) checkCopy() error {
	trial := s.newCopy()
	trial.Close()
	if err := trial.Serve(handoff.NewListener(nil)); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// copyServer copies the exported fields, by reflection so as to miss none that a later Go adds.
func copyServer(s *http.Server) *http.Server {
	c := new(http.Server)
	from, to := reflect.ValueOf(s).Elem(), reflect.ValueOf(c).Elem()
	for i := range to.NumField() {
		if field := to.Field(i); field.CanSet() {
			field.Set(from.Field(i))
		}
	}
	c.TLSConfig = s.TLSConfig.Clone()
	return c
}

func (s *http2Service) Serve(l net.Listener) error {
	if err := s.checkCopy(); err != nil {
		return err
	}
	if s.template.TLSConfig != nil {
		config, err := s.tlsConfig()
		if err != nil {
			return err
		}
		l = tls.NewListener(l, config)
	}
	http1 := handoff.NewListener(l.Addr())
	var group errgroup.Group
	group.Go(func() error {
		err := s.server.Serve(http1)
		s.rotation.StopAccepting() // in case it was the user who closed the server
		return err
	})
	err := s.rotation.Serve(l, s.identifyTimeout(), func(conn net.Conn) net.Conn {
		conn, isHTTP2 := identify(conn)
		if isHTTP2 {
			return conn
		}
		http1.Put(conn)
		return nil
	})
	if err != nil {
		http1.Close()
	}
	return cmp.Or(err, group.Wait())
}

// tlsConfig is the one that ServeTLS would use.
func (s *http2Service) tlsConfig() (*tls.Config, error) {
	config := s.template.TLSConfig.Clone()
	if len(config.Certificates) == 0 && config.GetCertificate == nil && config.GetConfigForClient == nil {
		return nil, errors.New("the TLSConfig has no certificate")
	}
	wanted := []string{"h2"}
	if s.template.Protocols == nil || s.template.Protocols.HTTP1() {
		wanted = append(wanted, "http/1.1")
	}
	for _, protocol := range wanted {
		if !slices.Contains(config.NextProtos, protocol) {
			config.NextProtos = append(slices.Clip(config.NextProtos), protocol)
		}
	}
	return config, nil
}

// identifyTimeout is net/http's own limit: on a request's header or, with TLS, on the
// handshake, which is the shortest of the server's timeouts. Zero means none.
func (s *http2Service) identifyTimeout() (shortest time.Duration) {
	if s.template.TLSConfig == nil {
		return max(0, cmp.Or(s.template.ReadHeaderTimeout, s.template.ReadTimeout))
	}
	for _, t := range []time.Duration{s.template.ReadHeaderTimeout, s.template.ReadTimeout, s.template.WriteTimeout} {
		if t > 0 && (shortest == 0 || t < shortest) {
			shortest = t
		}
	}
	return shortest
}

// identify takes a connection that fails for HTTP/1. The server then meets the
// same error, and logs or answers it as usual.
func identify(conn net.Conn) (_ net.Conn, isHTTP2 bool) {
	if secure, ok := conn.(*tls.Conn); ok {
		err := secure.Handshake()
		return conn, err == nil && secure.ConnectionState().NegotiatedProtocol == "h2"
	}
	conn, start := handoff.Peek(conn, len(http2Preface))
	return conn, string(start) == http2Preface
}

func (s *http2Service) Shutdown(ctx context.Context) error {
	var group errgroup.Group
	group.Go(func() error { return s.rotation.Shutdown(ctx) })
	group.Go(func() error { return httpService{server: s.server}.Shutdown(ctx) })
	return group.Wait()
}

// http2Generation is one copy of the user's server.
type http2Generation struct {
	httpService
	drainer *Drainer
	serving <-chan struct{} // from when the copy was made
	conns   *handoff.Listener
}

func (g *http2Generation) Run() { _ = g.Serve(g.conns) }

func (g *http2Generation) Take(conn net.Conn) { g.conns.Put(conn) }

// AwaitRetirement lets a copy that was made during a drain last until the next
// one. Meanwhile Handler sends GOAWAY to its connections as they are used.
func (g *http2Generation) AwaitRetirement(ctx context.Context) {
	select {
	case <-g.serving:
	case <-ctx.Done():
	}
	select {
	case <-g.drainer.Draining():
	case <-ctx.Done():
	}
}
