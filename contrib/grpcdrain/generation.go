package grpcdrain

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
)

// generation is one grpc.Server, from its first connection to its graceful stop.
type generation struct {
	*Server
	grpc     *grpc.Server
	listener *listener
	arriving sync.WaitGroup // connections on their way to it; added to while it is current

	started       time.Time
	serving       <-chan struct{} // the drainer's, from when the generation started
	calledInDrain chan struct{}   // holds a value once a counted call has arrived in a drain

	connsMu sync.Mutex // guards conns
	conns   map[*conn]struct{}
}

func (s *Server) newGeneration(addr net.Addr) *generation {
	return &generation{
		Server:        s,
		listener:      &listener{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})},
		started:       s.cfg.Clock.Now(),
		serving:       s.drainer.Serving(),
		calledInDrain: make(chan struct{}, 1),
		conns:         map[*conn]struct{}{},
	}
}

// build makes the grpc.Server, which calls the user's code.
func (g *generation) build() error {
	counting := []grpc.ServerOption{grpc.ChainUnaryInterceptor(g.unary), grpc.ChainStreamInterceptor(g.stream)}
	err := guard.Call(func() error {
		g.grpc = grpc.NewServer(append(counting, g.cfg.ServerOptions...)...)
		g.register(g.grpc)
		return nil
	})
	if err != nil {
		if g.grpc != nil {
			g.grpc.Stop()
		}
		return fmt.Errorf("grpcdrain: making a server: %w", err)
	}
	g.registerHealth(g.grpc)
	return nil
}

func (g *generation) run() {
	if err := g.build(); err != nil {
		g.stopAccepting(err)
		g.listener.Close()
		return
	}
	go func() { _ = g.grpc.Serve(g.listener) }()

	g.awaitRetirement()
	g.mu.Lock()
	g.current = nil
	g.mu.Unlock()
	g.arriving.Wait()
	g.stop()
}

// take waits for gRPC's first use of the connection. Until then GracefulStop
// would close it, and the client would fail its calls instead of retrying them.
func (g *generation) take(c *conn) {
	g.connsMu.Lock()
	g.conns[c] = struct{}{}
	g.connsMu.Unlock()
	select {
	case g.listener.conns <- c:
		<-c.used
	case <-g.listener.closed:
		c.Close()
	}
}

// awaitRetirement returns as a drain starts. A generation that started during a
// drain lasts until the next one, unless its clients prolong this one with calls.
func (g *generation) awaitRetirement() {
	select {
	case <-g.serving:
		select {
		case <-g.drainer.Draining():
		case <-g.accepting.Done():
		}
	case <-g.calledInDrain:
		_ = alarm.Sleep(g.accepting, g.cfg.Clock, g.started.Add(g.cfg.GoAwayPeriod))
	case <-g.accepting.Done():
	}
}

// stop closes the connections itself if time runs out. gRPC's Stop would wait for
// handshakes, and behind a GracefulStop for every handler too.
func (g *generation) stop() {
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		g.grpc.GracefulStop()
	}()
	select {
	case <-stopped:
		return
	case <-g.finishing.Done():
	}
	g.connsMu.Lock()
	conns := slices.Collect(maps.Keys(g.conns))
	g.connsMu.Unlock()
	g.cutConns.Add(int64(len(conns)))
	for _, c := range conns {
		c.Close()
	}
}

// conn is a connection of a generation.
type conn struct {
	net.Conn
	unread []byte // what handOver has read
	owner  *generation
	used   chan struct{} // closed by the first Read or Close
	once   sync.Once
}

func (c *conn) markUsed() { c.once.Do(func() { close(c.used) }) }

func (c *conn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	c.markUsed()
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *conn) Close() error {
	c.markUsed()
	c.owner.connsMu.Lock()
	delete(c.owner.conns, c)
	c.owner.connsMu.Unlock()
	return c.Conn.Close()
}

// NetConn returns the listener's own connection.
func (c *conn) NetConn() net.Conn { return c.Conn }
