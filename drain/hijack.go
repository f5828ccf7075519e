package drain

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/podrig/podrig/internal/handoff"
)

// serveUpgrade counts a request as usual until its connection is hijacked,
// since a handler is free to ignore an Upgrade header.
func (h *handler) serveUpgrade(w http.ResponseWriter, r *http.Request) {
	// HTTP/2 has no hijacking: there, the stream is the tunnel.
	canHijack := r.ProtoMajor < 2
	tunnel := r.Method == http.MethodConnect && !canHijack
	begin := h.Begin
	if tunnel || h.cfg.IsLongLived != nil && h.cfg.IsLongLived(r) {
		begin = h.BeginLongLived
	}
	end := begin()
	defer end()
	if canHijack {
		w = &hijackWriter{ResponseWriter: w, drainer: h.Drainer, endRequest: end}
	} else if !h.Ready() && h.sendsGoAway(r) {
		closeConnection(w)
	}
	h.next.ServeHTTP(w, r)
}

// hijackWriter has every method of net/http's own writer for HTTP/1, because
// frameworks assert them without checking.
type hijackWriter struct {
	http.ResponseWriter
	drainer    *Drainer
	endRequest func()
}

func (w *hijackWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *hijackWriter) inner() *http.ResponseController {
	return http.NewResponseController(w.ResponseWriter)
}

func (w *hijackWriter) Flush()                             { _ = w.inner().Flush() }
func (w *hijackWriter) FlushError() error                  { return w.inner().Flush() }
func (w *hijackWriter) EnableFullDuplex() error            { return w.inner().EnableFullDuplex() }
func (w *hijackWriter) SetReadDeadline(t time.Time) error  { return w.inner().SetReadDeadline(t) }
func (w *hijackWriter) SetWriteDeadline(t time.Time) error { return w.inner().SetWriteDeadline(t) }

func (w *hijackWriter) WriteString(s string) (int, error) { return io.WriteString(w.ResponseWriter, s) }

func (w *hijackWriter) ReadFrom(r io.Reader) (int64, error) { return io.Copy(w.ResponseWriter, r) }

// CloseNotify returns a channel that never fires if no writer underneath has one.
func (w *hijackWriter) CloseNotify() <-chan bool {
	for next := w.ResponseWriter; ; {
		switch inner := next.(type) {
		case interface{ CloseNotify() <-chan bool }:
			return inner.CloseNotify()
		case interface{ Unwrap() http.ResponseWriter }:
			next = inner.Unwrap()
		default:
			return nil
		}
	}
}

func (w *hijackWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := w.inner().Hijack()
	if err != nil {
		return nil, nil, err
	}
	end := w.drainer.enterLongLived() // first, so that the work is never uncounted
	w.endRequest()
	return &hijackedConn{conn, end}, rw, nil
}

type hijackedConn struct {
	net.Conn
	end func()
}

func (c *hijackedConn) Close() error {
	defer c.end()
	return c.Conn.Close()
}

// CloseWrite lets a proxy pass on a half-close.
func (c *hijackedConn) CloseWrite() error { return handoff.CloseWrite(c.Conn) }
