package grpcdrain

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/alarm"
)

const (
	firstByteTimeout = 2 * time.Minute       // gRPC's own default for a handshake
	acceptRetry      = 50 * time.Millisecond // after a temporary failure, such as too many open files
)

// Serve serves l, and closes it. It returns nil after Shutdown. One Server can
// serve several listeners.
func (s *Server) Serve(l net.Listener) error {
	var handovers sync.WaitGroup
	defer handovers.Wait()
	ctx, cancel := context.WithCancel(s.accepting)
	defer cancel()
	defer l.Close()
	context.AfterFunc(ctx, func() { l.Close() })

	for {
		conn, err := l.Accept()
		var temporary interface{ Temporary() bool }
		switch {
		case err == nil:
			handovers.Go(func() { s.handOver(ctx, conn, l.Addr()) })
		case ctx.Err() != nil:
			if cause := context.Cause(ctx); !errors.Is(cause, net.ErrClosed) {
				return cause
			}
			return nil
		case errors.As(err, &temporary) && temporary.Temporary():
			_ = alarm.Sleep(ctx, s.cfg.Clock, s.cfg.Clock.Now().Add(acceptRetry))
		default:
			return err
		}
	}
}

// handOver gives inner to the current generation once it has sent something. A
// grpc.Server that is stopping would wait for a silent one before it sends GOAWAY.
func (s *Server) handOver(ctx context.Context, inner net.Conn, addr net.Addr) {
	ctx, cancel := alarm.WithTimeout(ctx, s.cfg.Clock, firstByteTimeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { inner.Close() })
	first := make([]byte, 1)
	_, err := io.ReadFull(inner, first)
	stop()
	if err == nil {
		if g := s.reserve(addr); g != nil {
			defer g.arriving.Done()
			g.take(&conn{Conn: inner, unread: first, owner: g, used: make(chan struct{})})
			return
		}
	}
	inner.Close()
}

// reserve returns the current generation with one more arrival, or nil if none is accepted.
func (s *Server) reserve(addr net.Addr) *generation {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.accepting.Err() != nil {
		return nil
	}
	if s.current == nil {
		s.current = s.newGeneration(addr)
		s.generations.Go(s.current.run)
	}
	s.current.arriving.Add(1)
	return s.current
}

// listener accepts the connections that are sent to it.
type listener struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *listener) Addr() net.Addr { return l.addr }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}
