package drain_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/drain"
	"github.com/podrig/podrig/internal/handoff"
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

func TestBusyHTTP2ClientIsToldToGo(t *testing.T) {
	for name, tc := range map[string]struct {
		cfg   drain.Config
		stays bool
	}{
		"by default":            {},
		"if long-lived":         {cfg: drain.Config{IsLongLived: onPath("/")}},
		"not with NoGoAway":     {cfg: drain.Config{NoGoAway: true}, stays: true},
		"with CloseConnections": {cfg: drain.Config{NoGoAway: true, CloseConnections: true}},
	} {
		t.Run(name, func(t *testing.T) {
			tc.cfg.QuietPeriod = 1
			tc.cfg.NoCloseTimeout = true // a busy machine could use up any timeout
			d := newDrainer(t, tc.cfg)
			s := newBothVersions(t, false, d.Handler(teapot))
			stop, result := serve(t, d, s.Server)
			post := s.client(2)
			require.Same(t, post("/"), post("/"))
			startDrain(d)
			if tc.stays {
				require.Same(t, post("/"), post("/"))
			} else {
				awaitClosed(t, post("/"))
				awaitClosed(t, post("/")) // also when the balancer sends it back
			}
			stop()
			require.NoError(t, <-result)
		})
	}
}

func TestIdleHTTP2ClientIsToldToGo(t *testing.T) {
	for name, secure := range map[string]bool{"h2c": false, "h2": true} {
		t.Run(name, func(t *testing.T) {
			d := newDrainer(t, drain.Config{QuietPeriod: 1, CloseConnections: true, NoCloseTimeout: true, IsExcluded: onPath("/metrics")})
			s := newBothVersions(t, secure, d.Handler(teapot))
			stop, result := serve(t, d, s.Server)
			silent, err := net.Dial("tcp", s.Listener.Addr().String())
			require.NoError(t, err)
			defer silent.Close()
			http1, http2 := s.client(1), s.client(2)
			kept := http1("/")

			var goroutines int
			for i := range 20 {
				idle := http2("/metrics")
				startDrain(d)
				if i == 0 {
					awaitClosed(t, idle) // only once, since net/http closes a second after GOAWAY
					goroutines = runtime.NumGoroutine()
				}
				require.Eventually(t, func() bool { return http2("/metrics") != idle }, time.Minute, time.Millisecond)
				require.Same(t, kept, http1("/metrics"), "closing it could lose a request")
				d.Reset()
				http2("/")
			}
			require.Eventually(t, func() bool { return runtime.NumGoroutine() <= goroutines+10 }, time.Minute, time.Millisecond)

			stop()
			require.NoError(t, <-result)
			_, err = silent.Read(make([]byte, 1))
			require.ErrorIs(t, err, io.EOF)
		})
	}
}

func TestHTTP2RequestOutlivesGoAway(t *testing.T) {
	for _, cut := range []bool{false, true} {
		d := newDrainer(t, drain.Config{QuietPeriod: 1, CloseConnections: true, CloseTimeout: 1, NoCloseTimeout: !cut})
		app, entered, release := slowApp()
		s := newBothVersions(t, false, app)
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

func TestSilentConnectionGetsTheTimeThatNetHTTPGivesIt(t *testing.T) {
	for name, tc := range map[string]struct {
		server *http.Server
		closed bool
	}{
		"ReadHeaderTimeout":          {&http.Server{ReadHeaderTimeout: time.Second, ReadTimeout: time.Hour}, true},
		"ReadTimeout":                {&http.Server{ReadTimeout: time.Second}, true},
		"a longer ReadHeaderTimeout": {&http.Server{ReadHeaderTimeout: time.Hour, ReadTimeout: time.Second}, false},
		"no ReadHeaderTimeout":       {&http.Server{ReadHeaderTimeout: -1, ReadTimeout: time.Second}, false},
		"WriteTimeout":               {&http.Server{WriteTimeout: time.Second}, false},
	} {
		bubble(t, name, func(t *testing.T) {
			tc.server.Protocols = new(http.Protocols)
			tc.server.Protocols.SetUnencryptedHTTP2(true)
			l := handoff.NewListener(nil)
			stop, result := serve(t, newDrainer(t, drain.Config{CloseConnections: true}), drain.Server{HTTP: tc.server, Listener: l})
			client, accepted := net.Pipe()
			l.Put(accepted)
			read := start(t, func(context.Context) error {
				_, err := client.Read(make([]byte, 1))
				return err
			})
			pass(time.Minute)
			assert.Equal(t, tc.closed, read.ended())
			stop()
			require.NoError(t, <-result)
		})
	}
}

func TestHTTP2ServerFails(t *testing.T) {
	unfitForHTTP2 := []uint16{tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384}
	for want, breakIt := range map[string]func(*bothVersions){
		"no certificate":             func(s *bothVersions) { s.HTTP.TLSConfig = new(tls.Config) },
		"missing an HTTP/2-required": func(s *bothVersions) { s.HTTP.TLSConfig.CipherSuites = unfitForHTTP2 },
		net.ErrClosed.Error():        func(s *bothVersions) { s.Listener.Close() },
		http.ErrServerClosed.Error(): func(s *bothVersions) { s.HTTP.Close() },
	} {
		s := newBothVersions(t, true, teapot)
		breakIt(s)
		d := newDrainer(t, drain.Config{QuietPeriod: 1, CloseConnections: true})
		require.ErrorContains(t, d.Serve(t.Context(), s.Server), want)
	}
}

// startDrain is unready for a quiet period so short that the drain may complete at once.
func startDrain(d *drain.Drainer) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = d.Drain(ctx)
}
