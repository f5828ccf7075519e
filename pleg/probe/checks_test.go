package probe_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/pleg/probe"
)

func TestHTTP(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/status/{code}", func(w http.ResponseWriter, r *http.Request) {
		code, _ := strconv.Atoi(r.PathValue("code"))
		http.Error(w, "secret", code)
	})
	mux.HandleFunc("/redirects/{left}", func(w http.ResponseWriter, r *http.Request) {
		if left, _ := strconv.Atoi(r.PathValue("left")); left > 0 {
			http.Redirect(w, r, strconv.Itoa(left-1), http.StatusFound)
		}
	})
	mux.HandleFunc("/elsewhere", func(w http.ResponseWriter, r *http.Request) {
		// The same server under another name, where it would fail.
		http.Redirect(w, r, "https://"+strings.Replace(r.Host, "127.0.0.1", "localhost", 1)+"/status/500", http.StatusFound)
	})
	mux.HandleFunc("/endless", func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(make([]byte, 64<<10))
		<-r.Context().Done()
	})
	server := httptest.NewTLSServer(mux) // with a certificate that nobody trusts
	defer server.Close()

	for path, passes := range map[string]bool{
		"/status/200": true, "/status/399": true, "/status/400": false, "/status/503": false,
		"/redirects/9": true, "/redirects/10": false, "/elsewhere": true, "/endless": true,
	} {
		err := probe.HTTP(server.URL+path, nil)(t.Context())
		require.Equal(t, passes, err == nil, "%s: %v", path, err)
		if err != nil {
			require.NotErrorIs(t, err, probe.ErrNotRun)
			require.NotContains(t, err.Error(), "secret")
		}
	}
	require.ErrorIs(t, probe.HTTP("://", nil)(t.Context()), probe.ErrNotRun)
}

func TestHTTPHeaders(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "shop.example", r.Host)
		assert.Equal(t, http.Header{"User-Agent": {"kube-probe/podrig"}, "Accept": {"text/plain"}, "Connection": {"close"}}, r.Header)
	}))
	defer server.Close()
	require.NoError(t, probe.HTTP(server.URL, http.Header{"host": {"shop.example"}, "accept": {"text/plain"}})(t.Context()))
}

// The kernel accepts connections for a process that hangs, so this is what a
// liveness probe over HTTPS meets.
func TestHTTPClosesAConnectionWhoseHandshakeHangs(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- probe.HTTP("https://"+listener.Addr().String(), nil)(ctx) }()

	conn, err := listener.Accept()
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(10*time.Second)))
	_, err = conn.Read(make([]byte, 1))
	require.NoError(t, err)
	cancel()
	require.ErrorIs(t, <-result, context.Canceled)
	_, err = io.Copy(io.Discard, conn)
	require.NoError(t, err, "the connection outlived its check")
}

func TestTCP(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	check := probe.TCP(server.Listener.Addr().String())
	require.NoError(t, check(t.Context()))
	server.Close()
	err := check(t.Context())
	require.Error(t, err)
	require.NotErrorIs(t, err, probe.ErrNotRun)
}

func TestHTTPLimitsWhatAServerSends(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Location", "/%"+strings.Repeat("z", size))
		w.WriteHeader(http.StatusFound)
	}))
	defer server.Close()
	require.ErrorContains(t, probe.HTTP(server.URL+"/1000000", nil)(t.Context()), "headers exceeded 262144 bytes")
	err := probe.HTTP(server.URL+"/100000", nil)(t.Context())
	require.ErrorContains(t, err, "Location")
	require.Less(t, len(err.Error()), 1100)
}
