package drain

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"time"
)

// hijackWriter has every method of net/http's own writer for HTTP/1, because
// frameworks assert them without checking.
type hijackWriter struct {
	http.ResponseWriter
	drainer    *Drainer
	endRequest func()
	connect    bool
}

func (w *hijackWriter) WriteHeader(status int) {
	if status == http.StatusSwitchingProtocols || w.connect && status < http.StatusMultipleChoices {
		w.keepConnection()
	}
	w.ResponseWriter.WriteHeader(status)
}

// keepConnection takes back a drain's "Connection: close", which would spoil the handshake.
func (w *hijackWriter) keepConnection() {
	if values := w.Header()["Connection"]; len(values) > 0 && values[0] == "close" {
		w.Header()["Connection"] = values[1:]
	}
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
	w.keepConnection()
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
func (c *hijackedConn) CloseWrite() error { return closeWrite(c.Conn) }

func closeWrite(conn net.Conn) error {
	if conn, ok := conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}
