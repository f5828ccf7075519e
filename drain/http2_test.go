package drain_test

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptrace"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/drain"
)

// bothVersions is a server for HTTP/1 and HTTP/2 on one port.
type bothVersions struct {
	drain.Server
	t     *testing.T
	url   string
	trust *tls.Config // nil in the clear
}

func newBothVersions(t *testing.T, secure bool, h http.Handler) *bothVersions {
	s := &bothVersions{Server: listening(t, h), t: t}
	s.url = "http://" + s.Listener.Addr().String()
	if secure {
		certified := serveOver(t, "h2", teapot)
		s.HTTP.TLSConfig = &tls.Config{Certificates: certified.TLS.Certificates}
		s.trust = &tls.Config{RootCAs: certified.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
		s.url = "https://" + s.Listener.Addr().String()
	} else {
		s.HTTP.Protocols = new(http.Protocols)
		s.HTTP.Protocols.SetHTTP1(true)
		s.HTTP.Protocols.SetUnencryptedHTTP2(true)
	}
	return s
}

// client returns a function that posts, and tells which connection it used.
func (s *bothVersions) client(major int) (post func(path string) net.Conn) {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(major == 1)
	protocols.SetHTTP2(major == 2)
	protocols.SetUnencryptedHTTP2(major == 2)
	transport := &http.Transport{Protocols: protocols, TLSClientConfig: s.trust.Clone()}
	s.t.Cleanup(transport.CloseIdleConnections)
	return func(path string) (conn net.Conn) {
		trace := &httptrace.ClientTrace{GotConn: func(c httptrace.GotConnInfo) { conn = c.Conn }}
		req, err := http.NewRequestWithContext(httptrace.WithClientTrace(s.t.Context(), trace), http.MethodPost, s.url+path, nil)
		require.NoError(s.t, err)
		resp, err := transport.RoundTrip(req)
		require.NoError(s.t, err)
		defer resp.Body.Close()
		require.Equal(s.t, http.StatusTeapot, resp.StatusCode)
		require.Equal(s.t, major, resp.ProtoMajor)
		require.Equal(s.t, s.trust != nil, resp.TLS != nil)
		return conn
	}
}

// awaitClosed waits until the client has let go of its connection.
func awaitClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	require.Eventually(t, func() bool { return conn.SetReadDeadline(time.Time{}) != nil }, time.Minute, time.Millisecond)
}

func TestBusyClientIsToldToGo(t *testing.T) {
	for name, tc := range map[string]struct {
		cfg           drain.Config
		stays, secure bool
	}{
		"by default":        {},
		"with TLS":          {secure: true},
		"if long-lived":     {cfg: drain.Config{IsLongLived: onPath("/")}},
		"not with NoGoAway": {cfg: drain.Config{NoGoAway: true}, stays: true},
	} {
		t.Run(name, func(t *testing.T) {
			tc.cfg.QuietPeriod = 1
			tc.cfg.NoCloseTimeout = true // a busy machine could use up any timeout
			d := newDrainer(t, tc.cfg)
			s := newBothVersions(t, tc.secure, d.Handler(teapot))
			stop, result := serve(t, d, s.Server)
			for _, post := range []func(string) net.Conn{s.client(1), s.client(2)} {
				require.Same(t, post("/"), post("/"))
				startDrain(d)
				if tc.stays {
					require.Same(t, post("/"), post("/"))
				} else {
					awaitClosed(t, post("/"))
					awaitClosed(t, post("/")) // also when the balancer sends it back
				}
				d.Reset()
			}
			stop()
			require.NoError(t, <-result)
		})
	}
}

func TestHTTP2RequestOutlivesGoAway(t *testing.T) {
	for _, cut := range []bool{false, true} {
		d := newDrainer(t, drain.Config{QuietPeriod: 1, CloseTimeout: 1, NoCloseTimeout: !cut})
		app, entered, release := slowApp()
		s := newBothVersions(t, false, app)
		s.Admin = true // so the request is uncounted, and the server stops under it
		s.HTTP.Protocols.SetHTTP1(false)
		if !cut {
			s.HTTP.RegisterOnShutdown(func() { close(release) })
		}
		stop, result := serve(t, d, s.Server)
		slow := make(chan error, 1)
		go func() {
			resp, err := (&http.Client{Transport: &http.Transport{Protocols: s.HTTP.Protocols}}).Get(s.url + "/slow")
			if err == nil {
				resp.Body.Close()
			}
			slow <- err
		}()
		<-entered
		stop()
		if cut {
			require.ErrorIs(t, <-result, context.DeadlineExceeded)
			require.Error(t, <-slow)
		} else {
			require.NoError(t, <-result)
			require.NoError(t, <-slow)
		}
	}
}

// startDrain is unready for a quiet period so short that the drain may complete at once.
func startDrain(d *drain.Drainer) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = d.Drain(ctx)
}
