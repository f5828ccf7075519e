package knative_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	handlers "github.com/podrig/podrig/contrib/knative"
	"github.com/podrig/podrig/drain"
)

const kubelet = "kube-probe/1.34"

func get(h http.Handler, userAgent string) int {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("User-Agent", userAgent)
	h.ServeHTTP(w, r)
	return w.Code
}

func answer(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

func timed(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

func ExampleDrainer() {
	d := &handlers.Drainer{Inner: http.NotFoundHandler(), QuietPeriod: time.Millisecond}
	fmt.Println(get(d, kubelet))
	d.Drain()
	fmt.Println(get(d, kubelet))
	d.Reset()
	fmt.Println(get(d, kubelet))
	// Output:
	// 200
	// 503
	// 200
}

func TestFields(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &handlers.Drainer{QuietPeriod: -1, HealthCheckUAPrefixes: []string{"balancer/"}}
		d.Reset()
		d.Inner, d.HealthCheck = answer(http.StatusTeapot), answer(http.StatusAccepted)
		require.Equal(t, http.StatusAccepted, get(d, "balancer/2"))
		require.Equal(t, 45*time.Second, timed(d.Drain))
		require.Equal(t, http.StatusServiceUnavailable, get(d, "balancer/2"))
		require.Equal(t, http.StatusTeapot, get(d, "curl/8"))
		d.Reset()
		d.QuietPeriod = time.Second
		require.Equal(t, time.Second, timed(d.Drain))
	})
}

func TestDrainWaitsForARequestUnlessReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Minute) })
		d := &handlers.Drainer{Inner: slow, QuietPeriod: time.Second}
		go get(d, "curl/8")
		time.AfterFunc(10*time.Second, d.Reset)
		require.Equal(t, 10*time.Second, timed(d.Drain))
		require.Equal(t, 50*time.Second, timed(d.Drain))
	})
}

func TestResetsItselfAfterARestartButNotAfterShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var up atomic.Bool
		d := &handlers.Drainer{QuietPeriod: time.Second, Config: drain.Config{HealthCheck: func(context.Context) error {
			if !up.Load() {
				return errors.New("down")
			}
			return nil
		}}}
		require.Equal(t, http.StatusOK, get(d.PreStopHandler(), "kube-lifecycle/1.34"))
		time.Sleep(time.Minute)
		require.Equal(t, http.StatusServiceUnavailable, get(d, kubelet))
		up.Store(true)
		time.Sleep(time.Second)
		require.Equal(t, http.StatusOK, get(d, kubelet))

		require.NoError(t, d.Shutdown(t.Context()))
		d.Reset()
		require.Equal(t, http.StatusServiceUnavailable, get(d, kubelet))
	})
}

func TestEmptyPrefixPanics(t *testing.T) {
	d := &handlers.Drainer{HealthCheckUAPrefixes: []string{""}}
	require.Panics(t, d.Reset)
	require.Panics(t, d.Drain)
}

func TestDrainKeepsConnectionsAndFailsEveryProbe(t *testing.T) {
	for _, closing := range []bool{false, true} {
		d := &handlers.Drainer{Inner: answer(http.StatusTeapot), QuietPeriod: 1, CloseConnections: closing}
		d.Drain()
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/livez", nil)
		d.ServeHTTP(w, r)
		require.Equal(t, closing, w.Header().Get("Connection") == "close")

		w = httptest.NewRecorder()
		r.Header.Set("User-Agent", kubelet)
		d.ServeHTTP(w, r)
		require.Equal(t, http.StatusServiceUnavailable, w.Code)
	}
}
