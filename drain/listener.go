package drain

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/conf"
)

// ListenerConfig tunes [Drainer.Listener]. Its zero value works.
type ListenerConfig struct {
	// LongLived counts connections as long-lived work, and not as ordinary work.
	LongLived bool
	// IdleTimeout closes, during a drain, a connection that waits in Read and has
	// carried nothing either way for this long. If the server reads while it works
	// on a request, set it above the longest request. Default: none.
	IdleTimeout time.Duration
}

// Listener counts the connections of l, for protocols that Handler does not
// cover. A connection is one unit of work from the first byte that is read from
// it until it is closed. So one that sends nothing, as a balancer's health check
// does, neither delays a drain nor restarts the quiet period.
//
// Only the protocol knows when a client can go without loss. So the server should
// watch [Drainer.Draining], or set an IdleTimeout. HTTP and gRPC servers need no
// Listener, under which their idle connections would delay a drain.
//
// To add TLS, wrap the result. The connections have a CloseWrite method, and a
// NetConn method that returns l's own.
func (d *Drainer) Listener(l net.Listener, cfg ListenerConfig) (net.Listener, error) {
	check := conf.For("drain: ListenerConfig")
	check.Duration("IdleTimeout", &cfg.IdleTimeout, 0)
	if err := check.Err(); err != nil {
		return nil, err
	}
	if l == nil {
		return nil, errors.New("drain: the listener is nil")
	}
	return &listener{Listener: l, drainer: d, cfg: cfg}, nil
}

type listener struct {
	net.Listener
	drainer *Drainer
	cfg     ListenerConfig
}

func (l *listener) Accept() (net.Conn, error) {
	inner, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &countedConn{Conn: inner, drainer: l.drainer, cfg: l.cfg}
	c.lastActive.Store(int64(l.drainer.now()))
	if l.cfg.IdleTimeout > 0 {
		c.closeIfIdle()
	}
	return c, nil
}

type countedConn struct {
	net.Conn
	drainer *Drainer
	cfg     ListenerConfig

	counted sync.Once // by the first byte that is read, or else spent by Close
	end     func()    // set under counted

	reads, writes atomic.Int32 // calls in progress
	lastActive    atomic.Int64 // an instant

	mu            sync.Mutex // guards the fields below
	closed        bool
	stopIdleCheck func() // cancels the next closeIfIdle; nil without an IdleTimeout
}

func (c *countedConn) Read(p []byte) (int, error) {
	c.reads.Add(1)
	defer c.reads.Add(-1)
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.lastActive.Store(int64(c.drainer.now()))
		c.counted.Do(c.count)
	}
	return n, err
}

func (c *countedConn) count() {
	if c.cfg.LongLived {
		c.end = c.drainer.BeginLongLived()
	} else {
		c.end = c.drainer.Begin()
	}
}

func (c *countedConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	defer c.writes.Add(-1)
	n, err := c.Conn.Write(p)
	c.lastActive.Store(int64(c.drainer.now()))
	return n, err
}

func (c *countedConn) Close() error {
	err := c.Conn.Close()
	c.mu.Lock()
	c.closed = true
	if c.stopIdleCheck != nil {
		c.stopIdleCheck()
	}
	c.mu.Unlock()
	c.counted.Do(func() {})
	if c.end != nil {
		c.end()
	}
	return err
}

func (c *countedConn) CloseWrite() error { return closeWrite(c.Conn) }

func (c *countedConn) NetConn() net.Conn { return c.Conn }

// closeIfIdle closes the connection, or arranges to be called again: when a drain
// starts, and during one when the connection could next be idle.
func (c *countedConn) closeIfIdle() {
	d := c.drainer
	c.mu.Lock()
	now := d.now()
	idleAt := after(now, c.cfg.IdleTimeout)
	if waiting := c.reads.Load() > 0 && c.writes.Load() == 0; waiting {
		idleAt = after(instant(c.lastActive.Load()), c.cfg.IdleTimeout)
	}
	idle := false
	switch drainStart := d.drainStart(); {
	case c.closed:
	case drainStart.Err() == nil:
		stop := context.AfterFunc(drainStart, c.closeIfIdle)
		c.stopIdleCheck = func() { stop() }
	case now < idleAt:
		c.stopIdleCheck = alarm.At(d.cfg.Clock, d.epoch.Add(idleAt), c.closeIfIdle).Stop
	default:
		idle = true
	}
	c.mu.Unlock()
	if idle {
		c.Close()
	}
}
