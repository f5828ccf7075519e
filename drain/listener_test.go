package drain_test

import (
	"context"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/drain"
)

// oneConn is a listener that accepts conn.
type oneConn struct {
	conn   net.Conn
	closed <-chan struct{}
	close  func()
}

func newOneConn(conn net.Conn) oneConn {
	ctx, cancel := context.WithCancel(context.Background())
	return oneConn{conn, ctx.Done(), cancel}
}

func (l oneConn) Accept() (net.Conn, error) { return l.conn, nil }
func (l oneConn) Addr() net.Addr            { return nil }
func (l oneConn) Close() error              { l.close(); return nil }

// connect returns both ends of a counted connection, which works in virtual time.
func connect(t *testing.T, d *drain.Drainer, cfg drain.ListenerConfig) (client, server net.Conn) {
	client, accepted := net.Pipe()
	l, err := d.Listener(newOneConn(accepted), cfg)
	require.NoError(t, err)
	server, err = l.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { server.Close() })
	return client, server
}

// discard reads until the connection ends, and closes it.
func discard(server net.Conn) {
	_, _ = io.Copy(io.Discard, server)
	server.Close()
}

func send(t *testing.T, client net.Conn) {
	_, err := io.WriteString(client, "x")
	require.NoError(t, err)
	synctest.Wait()
}

func TestListener(t *testing.T) {
	idle := drain.ListenerConfig{IdleTimeout: time.Minute}
	bubble(t, "a connection that sends nothing is no work", func(t *testing.T) {
		d := newDrainer(t, drain.Config{})
		_, open := connect(t, d, drain.ListenerConfig{})
		go discard(open)
		c := start(t, d.Shutdown)
		for !c.ended() {
			check, server := connect(t, d, drain.ListenerConfig{})
			go discard(server)
			check.Close()
			pass(time.Second)
		}
		c.ends(t, quiet, nil)
	})
	bubble(t, "the first byte restarts the quiet period, and the close ends the work", func(t *testing.T) {
		d := newDrainer(t, drain.Config{})
		client, server := connect(t, d, drain.ListenerConfig{})
		go discard(server)
		c := start(t, d.Drain)
		pass(time.Second)
		send(t, client)
		send(t, client)
		require.Equal(t, drain.Snapshot{State: drain.StateDraining, InFlight: 1, QuietLeft: quiet, Waiters: 1}, d.Snapshot())
		pass(time.Hour)
		client.Close()
		c.ends(t, time.Hour+time.Second, nil)
		server.Close()
		require.Zero(t, d.Snapshot().InFlight)
	})
	bubble(t, "a long-lived connection holds only Shutdown", func(t *testing.T) {
		d := newDrainer(t, drain.Config{LongLivedTimeout: time.Minute})
		client, server := connect(t, d, drain.ListenerConfig{LongLived: true})
		go discard(server)
		send(t, client)
		start(t, preStop(d)).ends(t, quiet, nil)
		start(t, d.Shutdown).ends(t, time.Minute, drain.ErrTimeout)
	})
	bubble(t, "an idle connection is closed only in a drain", func(t *testing.T) {
		d := newDrainer(t, drain.Config{})
		client, server := connect(t, d, idle)
		go discard(server)
		for range 3 {
			send(t, client)
			unready(t, d)
			pass(time.Second)
			d.Reset()
			pass(time.Hour)
		}
		require.Equal(t, 1, d.Snapshot().InFlight)
		unready(t, d)
		synctest.Wait()
		require.Zero(t, d.Snapshot().InFlight)
		_, err := client.Read(make([]byte, 1))
		require.ErrorIs(t, err, io.EOF)
	})
	bubble(t, "traffic either way keeps a connection open", func(t *testing.T) {
		d := newDrainer(t, drain.Config{})
		client, server := connect(t, d, idle)
		go discard(server)
		go discard(client)
		c := start(t, d.Shutdown)
		for _, from := range []net.Conn{client, server, client} {
			send(t, from)
			pass(time.Minute - time.Second)
		}
		c.ends(t, 3*time.Minute-2*time.Second, nil)
	})
	bubble(t, "a connection is not idle while its request is worked on, or its answer waits", func(t *testing.T) {
		d := newDrainer(t, drain.Config{})
		client, server := connect(t, d, idle)
		go func() {
			_, _ = server.Read(make([]byte, 1))
			time.Sleep(time.Hour)
			go discard(server)
			_, _ = io.WriteString(server, "x")
		}()
		send(t, client)
		c := start(t, d.Shutdown)
		pass(2 * time.Hour)
		_, err := client.Read(make([]byte, 1))
		require.NoError(t, err)
		c.ends(t, 2*time.Hour+time.Minute, nil)
	})
	t.Run("a negative IdleTimeout is refused", func(t *testing.T) {
		_, err := newDrainer(t, drain.Config{}).Listener(nil, drain.ListenerConfig{IdleTimeout: -1})
		require.ErrorContains(t, err, "drain: ListenerConfig.IdleTimeout")
	})
	t.Run("a nil listener is refused", func(t *testing.T) {
		_, err := newDrainer(t, drain.Config{}).Listener(nil, drain.ListenerConfig{})
		require.ErrorContains(t, err, "the listener is nil")
	})
}

// service is a drain.Service made of two functions.
type service struct {
	serve    func(net.Listener) error
	shutdown func(context.Context) error
}

func (s service) Serve(l net.Listener) error         { return s.serve(l) }
func (s service) Shutdown(ctx context.Context) error { return s.shutdown(ctx) }

func TestServeAService(t *testing.T) {
	accept := func(l net.Listener) error {
		<-l.(oneConn).closed
		return net.ErrClosed
	}
	finish := func(context.Context) error { return nil }
	hang := func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	}
	for name, tc := range map[string]struct {
		service service
		takes   time.Duration
		want    string
	}{
		"that stops":             {service{accept, finish}, time.Hour + quiet, ""},
		"that has to cut":        {service{accept, hang}, time.Hour + quiet + 4*time.Second, "deadline exceeded"},
		"that panics as it ends": {service{accept, func(context.Context) error { panic("stop") }}, time.Hour + quiet, "panic: stop"},
		"that fails":             {service{func(net.Listener) error { return errDown }, finish}, quiet, errDown.Error()},
		"that returns early":     {service{func(net.Listener) error { return nil }, finish}, quiet, "ended before Shutdown"},
	} {
		bubble(t, name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			began := time.Now()
			err := newDrainer(t, drain.Config{}).Serve(ctx, drain.Server{Service: tc.service, Listener: newOneConn(nil)})
			require.Equal(t, tc.takes, time.Since(began))
			if tc.want == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, tc.want)
			}
		})
	}

	d, both := newDrainer(t, drain.Config{}), listening(t, teapot)
	both.Service = service{}
	require.ErrorContains(t, d.Serve(t.Context(), both), "both set")
	require.ErrorContains(t, d.Serve(t.Context(), drain.Server{Service: service{}}), "needs a Listener")
}
