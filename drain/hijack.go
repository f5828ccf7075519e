package drain

import (
	"bufio"
	"errors"
	"net"
	"net/http"
)

// serveUpgrade counts a request as usual until its connection is hijacked,
// since a handler is free to ignore an Upgrade header.
func (h *handler) serveUpgrade(w http.ResponseWriter, r *http.Request) {
	begin := h.Begin
	// HTTP/2 has no hijacking: there, the stream is the tunnel.
	tunnel := r.Method == http.MethodConnect && r.ProtoMajor >= 2
	if tunnel || h.cfg.IsLongLived != nil && h.cfg.IsLongLived(r) {
		begin = h.BeginLongLived
	}
	end := begin()
	defer end()
	if r.ProtoMajor < 2 {
		w = &hijackWriter{ResponseWriter: w, drainer: h.Drainer, endRequest: end}
	}
	h.next.ServeHTTP(w, r)
}

type hijackWriter struct {
	http.ResponseWriter
	drainer    *Drainer
	endRequest func()
}

func (w *hijackWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *hijackWriter) Flush() { _ = w.FlushError() }

func (w *hijackWriter) FlushError() error {
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *hijackWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	end := w.drainer.addLongLived() // first, so that the work is never uncounted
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
func (c *hijackedConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}
