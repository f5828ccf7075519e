package drain

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/internal/handoff"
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
// does, neither holds a drain nor restarts the quiet period.
//
// Count work once: do not put Handler or grpcdrain behind it. To add TLS, wrap
// the result. The connections have a CloseWrite method, and a NetConn method that
// returns l's own.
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
	c := &countedConn{Conn: inner, drainer: l.drainer, cfg: l.cfg, lastActive: l.drainer.cfg.Clock.Now()}
	if l.cfg.IdleTimeout > 0 {
		c.closeIfIdle()
	}
	return c, nil
}

type countedConn struct {
	net.Conn
	drainer *Drainer
	cfg     ListenerConfig

	mu            sync.Mutex // guards the fields below
	closed        bool
	end           func() // nil until the first byte is read
	reads, writes int    // calls in progress
	lastActive    time.Time
	stopIdleCheck func() // cancels the next closeIfIdle; nil without an IdleTimeout
}

func (c *countedConn) Read(p []byte) (int, error) {
	c.mu.Lock()
	c.reads++
	c.mu.Unlock()

	n, err := c.Conn.Read(p)

	c.mu.Lock()
	c.reads--
	isFirst := n > 0 && c.end == nil
	if n > 0 {
		c.lastActive = c.drainer.cfg.Clock.Now()
	}
	c.mu.Unlock()
	if isFirst {
		c.count()
	}
	return n, err
}

// count begins the work outside the lock, since that can run hooks. So Close, or
// another Read, may have come in between.
func (c *countedConn) count() {
	begin := c.drainer.Begin
	if c.cfg.LongLived {
		begin = c.drainer.BeginLongLived
	}
	end := begin()

	c.mu.Lock()
	needed := !c.closed && c.end == nil
	if needed {
		c.end = end
	}
	c.mu.Unlock()
	if !needed {
		end()
	}
}

func (c *countedConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	c.writes++
	c.mu.Unlock()

	n, err := c.Conn.Write(p)

	c.mu.Lock()
	c.writes--
	c.lastActive = c.drainer.cfg.Clock.Now()
	c.mu.Unlock()
	return n, err
}

func (c *countedConn) Close() error {
	err := c.Conn.Close()
	c.mu.Lock()
	c.closed = true
	end := c.end
	if c.stopIdleCheck != nil {
		c.stopIdleCheck()
	}
	c.mu.Unlock()
	if end != nil {
		end()
	}
	return err
}

func (c *countedConn) CloseWrite() error { return handoff.CloseWrite(c.Conn) }

func (c *countedConn) NetConn() net.Conn { return c.Conn }

// closeIfIdle closes the connection, or arranges to be called again: when a drain
// starts, and during one when the connection could next be idle.
func (c *countedConn) closeIfIdle() {
	clock := c.drainer.cfg.Clock
	c.mu.Lock()
	now := clock.Now()
	idleAt := c.lastActive.Add(c.cfg.IdleTimeout)
	if busy := c.reads == 0 || c.writes > 0; busy {
		idleAt = now.Add(c.cfg.IdleTimeout)
	}
	idle := false
	switch drainStart := c.drainer.drainStart(); {
	case c.closed:
	case drainStart.Err() == nil:
		stop := context.AfterFunc(drainStart, c.closeIfIdle)
		c.stopIdleCheck = func() { stop() }
	case now.Before(idleAt):
		c.stopIdleCheck = alarm.At(clock, idleAt, c.closeIfIdle).Stop
	default:
		idle = true
	}
	c.mu.Unlock()
	if idle {
		c.Close()
	}
}
