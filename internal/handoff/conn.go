package handoff

import (
	"errors"
	"io"
	"net"
	"sync"
)

// Listener accepts the connections that are put into it.
type Listener struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

// NewListener returns a Listener that reports addr as its own.
func NewListener(addr net.Addr) *Listener {
	return &Listener{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

// Put returns when conn has been accepted. If the listener is closed, so is conn.
func (l *Listener) Put(conn net.Conn) {
	select {
	case l.conns <- conn:
	case <-l.closed:
		conn.Close()
	}
}

// Accept waits for a Put.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close ends Accept and Put.
func (l *Listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

// Addr is the address that was given to NewListener.
func (l *Listener) Addr() net.Addr { return l.addr }

// Peek reads the first n bytes of conn, or fewer if it ends, and returns a
// connection that yields them again.
func Peek(conn net.Conn, n int) (_ net.Conn, start []byte) {
	start = make([]byte, n)
	n, _ = io.ReadFull(conn, start) // the next read meets the error again
	return &peekedConn{Conn: conn, unread: start[:n]}, start[:n]
}

type peekedConn struct {
	net.Conn
	unread []byte
}

func (c *peekedConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// ReadFrom keeps sendfile working.
func (c *peekedConn) ReadFrom(r io.Reader) (int64, error) { return io.Copy(c.Conn, r) }

func (c *peekedConn) CloseWrite() error { return CloseWrite(c.Conn) }

func (c *peekedConn) NetConn() net.Conn { return c.Conn }

// CloseWrite half-closes conn, if it can be.
func CloseWrite(conn net.Conn) error {
	if conn, ok := conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}

// Unwrap returns the connection that was given to Peek, or else conn itself.
func Unwrap(conn net.Conn) net.Conn {
	if peeked, ok := conn.(*peekedConn); ok {
		return peeked.Conn
	}
	return conn
}
