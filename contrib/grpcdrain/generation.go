package grpcdrain

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/internal/handoff"
)

// generation is one grpc.Server, from its first connection to its graceful stop.
type generation struct {
	*Server
	grpc     *grpc.Server
	listener *handoff.Listener

	started       time.Time
	serving       <-chan struct{} // the drainer's, from when the generation started
	calledInDrain chan struct{}   // holds a value once a counted call has arrived in a drain

	mu    sync.Mutex // guards conns
	conns map[*conn]struct{}
}

func (s *Server) newGeneration(addr net.Addr) (handoff.Generation, error) {
	g := &generation{
		Server:        s,
		listener:      handoff.NewListener(addr),
		started:       s.cfg.Clock.Now(),
		serving:       s.drainer.Serving(),
		calledInDrain: make(chan struct{}, 1),
		conns:         map[*conn]struct{}{},
	}
	counting := []grpc.ServerOption{grpc.ChainUnaryInterceptor(g.unary), grpc.ChainStreamInterceptor(g.stream)}
	err := guard.Call(func() error {
		g.grpc = grpc.NewServer(append(counting, s.cfg.ServerOptions...)...)
		s.register(g.grpc)
		return nil
	})
	if err != nil {
		if g.grpc != nil {
			g.grpc.Stop()
		}
		return nil, fmt.Errorf("grpcdrain: making a server: %w", err)
	}
	s.registerHealth(g.grpc)
	return g, nil
}

func (g *generation) Run() { _ = g.grpc.Serve(g.listener) }

// Take waits for gRPC's first use of the connection. Until then GracefulStop
// would close it, and the client would fail its calls instead of retrying them.
func (g *generation) Take(inner net.Conn) {
	c := &conn{Conn: inner, owner: g, used: make(chan struct{})}
	g.mu.Lock()
	g.conns[c] = struct{}{}
	g.mu.Unlock()
	g.listener.Put(c)
	<-c.used
}

// AwaitRetirement returns as a drain starts. A generation that started during a
// drain lasts until the next one, unless its clients prolong this one with calls.
func (g *generation) AwaitRetirement(ctx context.Context) {
	select {
	case <-g.serving:
		select {
		case <-g.drainer.Draining():
		case <-ctx.Done():
		}
	case <-g.calledInDrain:
		_ = alarm.Sleep(ctx, g.cfg.Clock, g.started.Add(g.cfg.GoAwayPeriod))
	case <-ctx.Done():
	}
}

// Shutdown closes the connections itself. gRPC's Stop would wait for handshakes,
// and behind a GracefulStop for every handler too.
func (g *generation) Shutdown(ctx context.Context) error {
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		g.grpc.GracefulStop()
	}()
	select {
	case <-stopped:
		return nil
	case <-ctx.Done():
	}
	g.mu.Lock()
	conns := slices.Collect(maps.Keys(g.conns))
	g.mu.Unlock()
	for _, c := range conns {
		c.Close()
	}
	return ctx.Err()
}

// conn is a connection of a generation.
type conn struct {
	net.Conn
	owner *generation
	used  chan struct{} // closed by the first Read or Close
	once  sync.Once
}

func (c *conn) markUsed() { c.once.Do(func() { close(c.used) }) }

func (c *conn) Read(p []byte) (int, error) {
	c.markUsed()
	return c.Conn.Read(p)
}

func (c *conn) Close() error {
	c.markUsed()
	c.owner.mu.Lock()
	delete(c.owner.conns, c)
	c.owner.mu.Unlock()
	return c.Conn.Close()
}

// NetConn returns the listener's own connection.
func (c *conn) NetConn() net.Conn { return handoff.Unwrap(c.Conn) }
