package drain_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/drain"
)

func listening(t *testing.T, h http.Handler) drain.Server {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return drain.Server{HTTP: &http.Server{Handler: h}, Listener: l}
}

func serve(t *testing.T, d *drain.Drainer, servers ...drain.Server) (stop func(), result <-chan error) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- d.Serve(ctx, servers...) }()
	return cancel, done
}

// status is 0 if the request fails.
func status(s drain.Server, path string) <-chan int {
	code := make(chan int, 1)
	go func() {
		defer close(code)
		client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
		if resp, err := client.Get("http://" + s.Listener.Addr().String() + path); err == nil {
			resp.Body.Close()
			code <- resp.StatusCode
		}
	}()
	return code
}

// slowApp holds a request for /slow until it is released or cut.
func slowApp() (h http.Handler, entered, release chan struct{}) {
	entered, release = make(chan struct{}), make(chan struct{})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			close(entered)
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
		teapot(w, r)
	}), entered, release
}

func TestServeStopsAdminLast(t *testing.T) {
	mock := clock.NewMock()
	d := newDrainer(t, drain.Config{Clock: mock, IsExcluded: onPath("/slow"), NoCloseTimeout: true})
	app, entered, release := slowApp()
	public, admin := listening(t, d.Handler(app)), listening(t, teapot)
	admin.Admin = true
	closing := make(chan struct{})
	public.HTTP.RegisterOnShutdown(func() { close(closing) })
	stop, result := serve(t, d, admin, public)
	slow := status(public, "/slow")
	<-entered

	stop()
	await(t, d, func(s drain.Snapshot) bool { return s.State == drain.StateShuttingDown })
	require.Equal(t, http.StatusTeapot, <-status(public, "/"))
	mock.Add(quiet)
	<-closing
	require.Equal(t, http.StatusTeapot, <-status(admin, "/"))
	close(release)
	require.Equal(t, http.StatusTeapot, <-slow)
	require.NoError(t, <-result)
	require.ErrorIs(t, admin.Listener.Close(), net.ErrClosed)
}

func TestServeCountsAHandlerThatWasNotWrapped(t *testing.T) {
	mock := clock.NewMock()
	d := newDrainer(t, drain.Config{Clock: mock})
	app, entered, release := slowApp()
	public := listening(t, app)
	again := listening(t, nil)
	again.HTTP = public.HTTP
	stop, result := serve(t, d, public, again)
	slow := status(public, "/slow")
	<-entered
	require.EqualValues(t, 1, d.Snapshot().InFlight)

	stop()
	await(t, d, func(s drain.Snapshot) bool { return s.State == drain.StateShuttingDown })
	mock.Add(time.Hour)
	close(release)
	require.Equal(t, http.StatusTeapot, <-slow)
	require.NoError(t, <-result)
}

func TestServeCountsNothingMoreOnceHandlerIsCalled(t *testing.T) {
	for _, late := range []bool{false, true} {
		d := newDrainer(t, drain.Config{QuietPeriod: 1, NoCloseTimeout: true})
		if !late {
			d.Handler(teapot)
		}
		app, entered, release := slowApp()
		metrics := listening(t, app)
		stop, result := serve(t, d, metrics)
		require.Equal(t, http.StatusTeapot, <-status(metrics, "/"))
		d.Handler(teapot)
		slow := status(metrics, "/slow")
		<-entered
		require.Zero(t, d.Snapshot().InFlight)
		close(release)
		<-slow
		stop()
		require.NoError(t, <-result)
	}
}

func TestServeCutsWhatOutlastsATimeout(t *testing.T) {
	for want, cfg := range map[error]drain.Config{
		drain.ErrTimeout:         {QuietPeriod: 1, DrainTimeout: 1, CloseTimeout: 1},
		context.DeadlineExceeded: {QuietPeriod: 1, CloseTimeout: 1, IsExcluded: onPath("/slow")},
	} {
		d := newDrainer(t, cfg)
		app, entered, _ := slowApp()
		public := listening(t, d.Handler(app))
		stop, result := serve(t, d, public)
		slow := status(public, "/slow")
		<-entered
		stop()
		require.ErrorIs(t, <-result, want)
		require.Zero(t, <-slow)
	}
}

func TestServeFinishesResponsesAfterATimeout(t *testing.T) {
	d := newDrainer(t, drain.Config{QuietPeriod: 1, LongLivedTimeout: 1, NoCloseTimeout: true})
	d.BeginLongLived()
	app, entered, release := slowApp()
	public := listening(t, app)
	public.Admin = true // so it is uncounted, as is a response on its way out
	public.HTTP.RegisterOnShutdown(func() { close(release) })
	stop, result := serve(t, d, public)
	slow := status(public, "/slow")
	<-entered
	stop()
	require.Equal(t, http.StatusTeapot, <-slow)
	require.ErrorIs(t, <-result, drain.ErrTimeout)
}

func TestServeEndsWhenAServerFails(t *testing.T) {
	d := newDrainer(t, drain.Config{QuietPeriod: 1})
	broken := listening(t, teapot)
	_, result := serve(t, d, broken, drain.Server{HTTP: &http.Server{Addr: "127.0.0.1:0"}})
	require.NoError(t, broken.Listener.Close())
	require.ErrorIs(t, <-result, net.ErrClosed)
	require.False(t, d.Ready())
}

func TestServeClosesListenersIfItCannotStart(t *testing.T) {
	d := newDrainer(t, drain.Config{})
	open := listening(t, teapot)
	taken := drain.Server{HTTP: &http.Server{Addr: open.Listener.Addr().String()}}
	require.ErrorContains(t, d.Serve(t.Context(), taken, open), "drain: server 0: listen")
	require.ErrorIs(t, open.Listener.Close(), net.ErrClosed)
	require.ErrorContains(t, d.Serve(t.Context(), drain.Server{}), "Server.HTTP is nil")
	require.True(t, d.Ready())
}

func TestServeTLS(t *testing.T) {
	certified := serveOver(t, "h2", teapot)
	d := newDrainer(t, drain.Config{QuietPeriod: 1, NoCloseTimeout: true})
	s := listening(t, d.Handler(teapot))
	s.HTTP.TLSConfig = certified.TLS.Clone()
	stop, result := serve(t, d, s)
	require.Equal(t, "HTTP/2.0", protocolOf(t, certified, "https://"+s.Listener.Addr().String()))
	stop()
	require.NoError(t, <-result)
}

func protocolOf(t *testing.T, trusted *httptest.Server, url string) string {
	defer trusted.Client().CloseIdleConnections()
	resp, err := trusted.Client().Get(url)
	require.NoError(t, err)
	defer resp.Body.Close()
	return resp.Proto
}

// net/http gives a server a TLSConfig once it serves, even in the clear.
func TestServeOneServerOnManyListeners(t *testing.T) {
	d := newDrainer(t, drain.Config{QuietPeriod: 1, NoCloseTimeout: true})
	servers := make([]drain.Server, 16)
	for i := range servers {
		servers[i] = listening(t, teapot)
		servers[i].HTTP = servers[0].HTTP
	}
	stop, result := serve(t, d, servers...)
	for _, s := range servers {
		require.Equal(t, http.StatusTeapot, <-status(s, "/"))
	}
	stop()
	require.NoError(t, <-result)
}

// stubborn is a service that uses all the time that it is given to stop.
type stubborn struct{ stopped chan struct{} }

func (s stubborn) Serve(net.Listener) error { <-s.stopped; return nil }

func (s stubborn) Shutdown(ctx context.Context) error {
	<-ctx.Done()
	close(s.stopped)
	return ctx.Err()
}

func TestDefaultsFitTheDefaultGracePeriod(t *testing.T) {
	public, admin := listening(t, nil).Listener, listening(t, nil).Listener
	synctest.Test(t, func(t *testing.T) {
		d, err := drain.New(drain.Config{})
		require.NoError(t, err)
		d.BeginLongLived()
		began := time.Now()
		stop, result := serve(t, d,
			drain.Server{Service: stubborn{make(chan struct{})}, Listener: public},
			drain.Server{Service: stubborn{make(chan struct{})}, Listener: admin, Admin: true})
		require.NoError(t, preStop(d)(t.Context()))
		stop()
		require.ErrorIs(t, <-result, drain.ErrTimeout)
		require.Less(t, time.Since(began), 30*time.Second)
	})
}
