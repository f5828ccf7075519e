package drain_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/drain"
)

const quiet = 30 * time.Second

var (
	errDown = errors.New("the application is down")
	teapot  = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
)

func newDrainer(t testing.TB, cfg drain.Config) *drain.Drainer {
	t.Helper()
	if cfg.QuietPeriod == 0 {
		cfg.QuietPeriod = quiet
	}
	d, err := drain.New(cfg)
	require.NoError(t, err)
	return d
}

func bubble(t *testing.T, name string, f func(t *testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

// pass lets virtual time go by, and what is then due happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// call is a blocking call in the background of a bubble.
type call struct {
	cancel context.CancelFunc
	done   chan struct{}
	took   time.Duration
	err    error
}

func start(t *testing.T, f func(context.Context) error) *call {
	ctx, cancel := context.WithCancel(t.Context())
	c := &call{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		began := time.Now()
		c.err = f(ctx)
		c.took = time.Since(began)
	}()
	synctest.Wait()
	return c
}

func (c *call) ended() bool {
	synctest.Wait()
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// ends waits for the call, and checks how long it took in all.
func (c *call) ends(t *testing.T, took time.Duration, want error) {
	t.Helper()
	<-c.done
	synctest.Wait()
	require.ErrorIs(t, c.err, want)
	require.Equal(t, took, c.took)
}

var errHookFailed = errors.New("preStop was not answered with 200")

func preStop(d *drain.Drainer) func(context.Context) error {
	return func(ctx context.Context) error {
		w := httptest.NewRecorder()
		d.PreStopHandler().ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/wait-for-drain", nil))
		if w.Code != http.StatusOK {
			return errHookFailed
		}
		return nil
	}
}

// get takes headers as name, value, name, value.
func get(h http.Handler, path string, headers ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	h.ServeHTTP(w, r)
	return w
}

// unready starts a drain without waiting for it.
func unready(t testing.TB, d *drain.Drainer) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, d.Drain(ctx), context.Canceled)
}

// await is for tests outside a bubble.
func await(t *testing.T, d *drain.Drainer, holds func(drain.Snapshot) bool) {
	t.Helper()
	require.Eventually(t, func() bool { return holds(d.Snapshot()) }, time.Minute, time.Millisecond)
}
