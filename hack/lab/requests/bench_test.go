package requests

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"knative.dev/pkg/network/handlers"

	"github.com/podrig/podrig/drain"
)

func ours(t testing.TB, cfg drain.Config, next http.Handler, draining bool) http.Handler {
	cfg.QuietPeriod = time.Hour
	d, err := drain.New(cfg)
	require.NoError(t, err)
	h := d.Handler(next)
	if draining {
		holdDrain(t, h, func() { _ = d.Drain(context.Background()) }, func() { d.Reset() })
	}
	return h
}

func peer(t testing.TB, d *handlers.Drainer, draining bool) http.Handler {
	d.QuietPeriod = time.Hour
	if draining {
		holdDrain(t, d, d.Drain, d.Reset)
	}
	return d
}

// holdDrain keeps a caller blocked in a drain until the test ends.
func holdDrain(t testing.TB, h http.Handler, drain, reset func()) {
	done := make(chan struct{})
	go func() { defer close(done); drain() }()
	t.Cleanup(func() { reset(); <-done })
	probe := httptest.NewRequest(http.MethodGet, "/", nil)
	probe.Header.Set("User-Agent", "kube-probe/1.34")
	require.Eventually(t, func() bool {
		w := httptest.NewRecorder()
		h.ServeHTTP(w, probe)
		return w.Code == http.StatusServiceUnavailable
	}, time.Minute, time.Millisecond)
}

func BenchmarkRequest(b *testing.B) {
	next := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	for _, state := range []string{"serving", "draining"} {
		draining := state == "draining"
		b.Run("state="+state+"/impl=peer", func(b *testing.B) {
			load(b, peer(b, &handlers.Drainer{Inner: next}, draining))
		})
		b.Run("state="+state+"/impl=podrig", func(b *testing.B) {
			load(b, ours(b, drain.Config{}, next, draining))
		})
	}
}

func load(b *testing.B, h http.Handler) {
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("User-Agent", "Go-http-client/1.1")
		r.Header.Set("Accept", "*/*")
		r.Header.Set("Accept-Encoding", "gzip")
		for pb.Next() {
			h.ServeHTTP(w, r)
		}
	})
}
