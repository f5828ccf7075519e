package drain_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/drain"
)

func serveOver(t *testing.T, protocol string, h http.Handler) *httptest.Server {
	s := httptest.NewUnstartedServer(h)
	t.Cleanup(s.Close)
	switch protocol {
	case "h2":
		s.EnableHTTP2 = true
		s.StartTLS()
	case "h2c":
		s.Config.Protocols = new(http.Protocols)
		s.Config.Protocols.SetUnencryptedHTTP2(true)
		s.Start()
		s.Client().Transport.(*http.Transport).Protocols = s.Config.Protocols
	default:
		s.Start()
	}
	return s
}

func TestOpenResponseCounts(t *testing.T) {
	for name, tc := range map[string]struct {
		protocol, upgrade string
		major             int
	}{
		"HTTP/1.1": {"", "", 1}, "wrapped writer": {"", "unknown", 1}, "h2": {"h2", "", 2}, "h2c": {"h2c", "", 2},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDrainer(t, drain.Config{QuietPeriod: 1})
			finish := make(chan struct{})
			s := serveOver(t, tc.protocol, d.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Trailer", "Result")
				assert.NoError(t, http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Hour)))
				w.(http.Flusher).Flush()
				select {
				case <-finish:
				case <-r.Context().Done():
				}
				w.Header().Set("Result", "done")
			})))
			req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL, nil)
			require.NoError(t, err)
			if tc.upgrade != "" {
				req.Header.Set("Upgrade", tc.upgrade)
			}
			resp, err := s.Client().Do(req)
			require.NoError(t, err)
			defer resp.Body.Close()
			require.Equal(t, tc.major, resp.ProtoMajor)
			require.Equal(t, 1, d.Snapshot().InFlight)

			close(finish)
			_, err = io.ReadAll(resp.Body)
			require.NoError(t, err)
			require.Equal(t, "done", resp.Trailer.Get("Result"))
			require.NoError(t, d.Shutdown(t.Context()), "the idle connection does not count")
		})
	}
}

// Java's client offers h2c with every request.
func TestRequestWithAnIgnoredUpgradeClosesItsConnection(t *testing.T) {
	d := newDrainer(t, drain.Config{})
	s := serveOver(t, "", d.Handler(teapot))
	closes := func() bool {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL, nil)
		require.NoError(t, err)
		req.Header.Set("Connection", "Upgrade, HTTP2-Settings")
		req.Header.Set("Upgrade", "h2c")
		resp, err := s.Client().Do(req)
		require.NoError(t, err)
		defer resp.Body.Close()
		return resp.Close
	}
	require.False(t, closes())
	unready(t, d)
	require.True(t, closes())
}

func TestUpgradeDuringADrainKeepsItsConnection(t *testing.T) {
	app := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Add("Connection", "Upgrade")
		w.Header().Set("Upgrade", "websocket")
		w.WriteHeader(http.StatusSwitchingProtocols)
		conn, _, err := http.NewResponseController(w).Hijack()
		assert.NoError(t, err)
		conn.Close()
	})
	target, err := url.Parse(serveOver(t, "", app).URL)
	require.NoError(t, err)
	d := newDrainer(t, drain.Config{})
	unready(t, d)
	for _, h := range []http.Handler{app, httputil.NewSingleHostReverseProxy(target)} {
		s := serveOver(t, "", d.Handler(h))
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL, nil)
		require.NoError(t, err)
		req.Header.Set("Connection", "Upgrade")
		req.Header.Set("Upgrade", "websocket")
		resp, err := s.Client().Do(req)
		require.NoError(t, err)
		resp.Body.Close()
		require.Equal(t, http.StatusSwitchingProtocols, resp.StatusCode)
		require.Equal(t, []string{"Upgrade"}, resp.Header["Connection"])
	}
}

func TestHijackedConnectionCountsUntilClosed(t *testing.T) {
	for name, head := range map[string]string{
		"Upgrade": "GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket",
		"CONNECT": "CONNECT app.test:80 HTTP/1.1",
	} {
		t.Run(name, func(t *testing.T) {
			d := newDrainer(t, drain.Config{QuietPeriod: 1})
			var conn net.Conn
			var during drain.Snapshot
			h := d.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				var err error
				conn, _, err = w.(http.Hijacker).Hijack()
				assert.NoError(t, err)
				during = d.Snapshot()
			}))
			returned := make(chan struct{})
			s := serveOver(t, "", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				defer close(returned)
				h.ServeHTTP(w, r)
			}))
			client, err := net.Dial("tcp", s.Listener.Addr().String())
			require.NoError(t, err)
			defer client.Close()
			fmt.Fprint(client, head+"\r\nHost: app.test\r\n\r\n")
			<-returned
			require.Equal(t, drain.Snapshot{State: drain.StateServing, LongLived: 1}, during)

			require.NoError(t, conn.(interface{ CloseWrite() error }).CloseWrite())
			_, err = client.Read(make([]byte, 1))
			require.ErrorIs(t, err, io.EOF)
			require.Equal(t, during, d.Snapshot())

			require.NoError(t, conn.Close())
			require.Error(t, conn.Close())
			require.Equal(t, drain.Snapshot{State: drain.StateServing}, d.Snapshot())
		})
	}
}

// unwrapper is middleware that hides the methods of the writer under it.
type unwrapper struct{ http.ResponseWriter }

func (w unwrapper) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestUpgradeWriterKeepsEveryAbility(t *testing.T) {
	d := newDrainer(t, drain.Config{})
	notified := make(chan struct{})
	s := serveOver(t, "", http.HandlerFunc(func(original http.ResponseWriter, r *http.Request) {
		d.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			for i := range reflect.TypeOf(original).NumMethod() {
				name := reflect.TypeOf(original).Method(i).Name
				assert.True(t, reflect.ValueOf(w).MethodByName(name).IsValid(), "%s is lost", name)
			}
			_, err := io.WriteString(w, "a")
			assert.NoError(t, err)
			_, err = w.(io.ReaderFrom).ReadFrom(strings.NewReader("b"))
			assert.NoError(t, err)
			w.(http.Flusher).Flush()
			<-w.(interface{ CloseNotify() <-chan bool }).CloseNotify()
			close(notified)
		})).ServeHTTP(unwrapper{original}, r)
	}))
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL, nil)
	require.NoError(t, err)
	req.Header.Set("Upgrade", "unknown")
	resp, err := s.Client().Do(req)
	require.NoError(t, err)
	body := make([]byte, 2)
	_, err = io.ReadFull(resp.Body, body)
	require.NoError(t, err)
	require.Equal(t, "ab", string(body))
	resp.Body.Close()
	<-notified
}
